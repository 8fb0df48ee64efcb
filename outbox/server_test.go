package outbox

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/holdfast/holdfast/internal/testkit/postgres"
)

func TestMain(m *testing.M) {
	if os.Getenv(childSetup) != "" {
		runChild()
	}
	defer postgres.Stop()
	m.Run()
}

var schemas atomic.Int64

// newSchema gives a test its own part of the one server.
func newSchema() string { return fmt.Sprint("test", schemas.Add(1)) }

func postgresPool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), postgres.URL(t))
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}
