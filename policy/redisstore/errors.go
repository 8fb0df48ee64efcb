package redisstore

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/redact"
)

// An error from Redis can quote anything, so only these parts of it are logged.
var (
	errorCode = regexp.MustCompile(`^[A-Z]{2,20}\b`)
	// The first form is Redis's. The second is the script's.
	commandName = regexp.MustCompile(`run the '([a-z|]{2,30})' command|\(in ([A-Z]{2,20})\)`)
	// Inside a script, some versions report a refusal by the ACL as a plain ERR.
	aclRefusal = regexp.MustCompile(`^NOPERM|ACL failure|user executing the script can't`)
)

var meanings = map[string]string{
	"BUSY":        "another script is running",
	"CLUSTERDOWN": "the cluster is down",
	"LOADING":     "it is loading its data",
	"MASTERDOWN":  "the replica has lost its primary",
	"MISCONF":     "it cannot save to disk, so it refuses writes",
	"MOVED":       "it is a Cluster, but the client is for one server",
	"NOAUTH":      "it needs a password",
	"NOREPLICAS":  "it has too few replicas, so it refuses writes",
	"OOM":         "it is out of memory",
	"READONLY":    "it is a read-only replica",
	"WRONGPASS":   "the user or the password is wrong",
}

// describe returns err in a form that is safe to log and names the cause.
func describe(err error) error {
	if errors.Is(err, redis.ErrClosed) {
		return fleet.ErrBackendClosed
	}
	if refusal, ok := errors.AsType[redis.Error](err); ok {
		return explain(refusal.Error())
	}
	return err
}

func forbidden(text string) bool { return aclRefusal.MatchString(text) }

// explain is describe for the text of an error that Redis returned.
func explain(text string) redact.Plain {
	var command string
	if m := commandName.FindStringSubmatch(text); m != nil {
		command = strings.ToUpper(strings.ReplaceAll(cmp.Or(m[1], m[2]), "|", " "))
	}
	code := errorCode.FindString(text)
	switch {
	case forbidden(text) && (strings.Contains(text, "channel") || strings.Contains(text, "can't publish")):
		return "the ACL forbids the channel"
	case forbidden(text) && strings.Contains(text, "to access"):
		return "the ACL forbids the keys"
	case forbidden(text):
		return redact.Plain("the ACL forbids " + cmp.Or(command, "a command"))
	case meanings[code] != "":
		return redact.Plain("Redis error " + code + ": " + meanings[code])
	case command != "":
		return redact.Plain("Redis error " + code + " from " + command)
	default:
		return redact.Plain("Redis error " + code)
	}
}
