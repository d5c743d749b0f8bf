package pgtest

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// NewPooler starts PgBouncer in transaction mode before a database of the server, and returns the
// database's URL through it. Its clients take turns on that many sessions, which it never resets.
func (s *Server) NewPooler(t testing.TB, database string, sessions int) string {
	t.Helper()
	onPath, _ := exec.LookPath("pgbouncer")
	program, err := exec.LookPath(cmp.Or(onPath, "/usr/sbin/pgbouncer")) // Debian keeps it off a user's PATH
	if err != nil {
		t.Fatalf("this test needs the pgbouncer package: %v", err)
	}
	u, err := url.Parse(database)
	must(t, err)
	port := FreePort(t)
	file := filepath.Join(s.dir, fmt.Sprintf("pgbouncer-%d.ini", port))
	settings := fmt.Sprintf(`[databases]
%s = host=127.0.0.1 port=%d user=%s password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
server_round_robin = 1
`, strings.TrimPrefix(u.Path, "/"), s.port, role, Password, port, sessions)
	must(t, os.WriteFile(file, []byte(settings), 0o644)) //nolint:gosec // Another user reads it, in a private folder.
	u.Host = fmt.Sprintf("127.0.0.1:%d", port)
	process, exited := launch(t, s.commandAt(program, file), file+".log", u.String())
	t.Cleanup(func() {
		must(t, process.Kill())
		<-exited
	})
	return u.String()
}
