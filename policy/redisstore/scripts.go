package redisstore

import (
	"embed"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var lua embed.FS

// Redis cannot import one script into another, so each is made of files, joined in order.
var (
	exchangeSource = join("common", "request", "record", "manual", "tally", "closed", "open", "entries")
	exchangeScript = redis.NewScript(exchangeSource)
	limitSource    = join("common", "instances", "limit", "places", "rate", "grants")
	limitScript    = redis.NewScript(limitSource)
)

func join(files ...string) string {
	var source strings.Builder
	for _, file := range files {
		text, err := lua.ReadFile("lua/" + file + ".lua")
		if err != nil {
			panic(err) // the files are part of the program
		}
		source.Write(text)
	}
	return source.String()
}
