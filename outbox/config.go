package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
)

// A Config sets up a [Box]. The zero value suits most programs.
type Config struct {
	// Timeout bounds one run of a kind's Send or Ask, from when its message is taken from the
	// store. It should exceed the Total of the transports that they use. A run that has not ended
	// after one and a half times this is taken for a crash, so give every process the same value.
	// Zero means 2 minutes.
	Timeout time.Duration
	// Backoff is a message's first wait when the vendor names no time. Waits double, up to
	// 128 times this. Zero means a second.
	Backoff time.Duration
	// Remember is how long a message that is done stays stored, and so how long its [Key]
	// keeps duplicates out. Zero means a day. [Attach] leaves this to the River client.
	Remember time.Duration
	// Schema holds the tables of [OpenPostgres]. Empty means "holdfast_outbox".
	Schema string

	// Listener is told of each message that is set aside, just before that is stored.
	// It may be called concurrently, and should return promptly.
	Listener func(Event)
	// Logger is slog.Default() if nil. It is never given a message's arguments.
	Logger *slog.Logger
	// MeterProvider is OpenTelemetry's global one if nil.
	MeterProvider metric.MeterProvider
}

func (c Config) withDefaults() (Config, error) {
	c.Timeout = cmp.Or(c.Timeout, 2*time.Minute)
	c.Backoff = cmp.Or(c.Backoff, time.Second)
	c.Remember = cmp.Or(c.Remember, 24*time.Hour)
	c.Schema = cmp.Or(c.Schema, "holdfast_outbox")
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.MeterProvider == nil {
		c.MeterProvider = otel.GetMeterProvider()
	}
	return c, errors.Join(
		checkDuration("Config.Timeout", c.Timeout, 24*time.Hour),
		checkDuration("Config.Backoff", c.Backoff, 24*time.Hour),
		checkDuration("Config.Remember", c.Remember, 10*365*24*time.Hour),
	)
}

func checkDuration(name string, d, most time.Duration) error {
	if d < time.Millisecond || d > most {
		return fmt.Errorf("outbox: %s is %v, and must be from 1ms to %v", name, d, most)
	}
	return nil
}

// recoverAfter is when a run that has not ended is taken for a crash.
func (c *Config) recoverAfter() time.Duration { return c.Timeout * 3 / 2 }

// poll is how often the store is asked for messages whose wait is over.
func (c *Config) poll() time.Duration { return min(max(c.Backoff, 10*fetchCooldown), time.Second) }

// slow is how long a run that fails may last before its message counts as slow.
func (c *Config) slow() time.Duration { return c.Timeout / 60 }

// grace is how long a user's function may outlast its context. A few of these fit
// between Timeout and recoverAfter.
func (c *Config) grace() time.Duration { return min(c.Timeout/8, 5*time.Second) }

// warnings keeps River's routine lines out of the user's log.
type warnings struct{ slog.Handler }

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}
