//go:build unix

package nginx_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit"
)

// A proxy is an nginx of the test's own. It listens on a Unix socket, so that no other program can
// take its place while it restarts.
type proxy struct {
	t       *testing.T
	dir     string
	process *exec.Cmd
}

// The two clients are told apart by a header, so that each has a limit_req of its own.
const configuration = `
daemon off;
pid nginx.pid;
events { worker_connections 1000; }
http {
	access_log off;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	limit_req_zone $http_x_client zone=clients:1m rate=60r/s;
	upstream backends { %s }
	server {
		listen unix:%s;
		location / { proxy_pass http://backends; proxy_next_upstream off; %s }
	}
}`

// startProxy runs nginx in front of backends, with more directives for its one location.
func startProxy(t *testing.T, directives string, backends ...string) *proxy {
	_, err := exec.LookPath("nginx")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("nginx is not installed")
	}
	dir, err := os.MkdirTemp("", "nginx") // t.TempDir can be too long for a socket's name
	testkit.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	p, servers := &proxy{t: t, dir: dir}, ""
	for _, address := range backends {
		servers += "server " + address + " max_fails=0;"
	}
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, configuration, servers, p.socket(), directives), 0o600))
	p.start()
	t.Cleanup(p.stop)
	return p
}

func (p *proxy) socket() string { return filepath.Join(p.dir, "socket") }

func (p *proxy) start() {
	p.process = exec.Command("nginx", "-p", p.dir, "-c", "nginx.conf", "-e", "error.log")
	testkit.Must(p.t, p.process.Start())
	listening := testkit.Eventually(func() bool {
		_, err := os.Stat(filepath.Join(p.dir, "nginx.pid")) // written once it listens and heeds signals
		return err == nil
	})
	if !listening {
		log, _ := os.ReadFile(filepath.Join(p.dir, "error.log"))
		p.t.Fatalf("nginx did not start: %s", log)
	}
}

func (p *proxy) reload() { testkit.Must(p.t, p.process.Process.Signal(syscall.SIGHUP)) }

// stop drops the requests that are under way.
func (p *proxy) stop() {
	_ = p.process.Process.Signal(syscall.SIGTERM) // it may have ended already
	_ = p.process.Wait()
}

// base returns a transport that reaches nothing but p.
func (p *proxy) base() *http.Transport {
	base := &http.Transport{MaxIdleConnsPerHost: 100, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", p.socket())
	}}
	p.t.Cleanup(base.CloseIdleConnections)
	return base
}
