// Package pgtest runs a real PostgreSQL on loopback for tests, as root or as a
// plain user. It touches no server that it did not start. It is here because the
// tests of both broker and cmd import it, and they share no internal folder.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// Password is that of the role in every URL. No message should hold it.
const Password = "not-for-the-log"

// BinVariable names the environment variable that chooses a PostgreSQL by its bin folder.
const BinVariable = "PGTEST_BIN"

const role = "evalbroker"

// A Server is a PostgreSQL cluster that lasts as long as a test.
type Server struct {
	bin, dir  string
	port      int
	owner     *syscall.Credential // nil unless the test runs as root, which PostgreSQL refuses
	process   *os.Process
	exited    chan struct{}
	databases atomic.Int64
}

// Start makes a cluster and starts it. It fails the test if PostgreSQL is missing.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{bin: binaries(t), port: FreePort(t)}
	var err error
	s.dir, err = os.MkdirTemp("", "pgtest-") // only its maker can enter t.TempDir
	must(t, err)
	t.Cleanup(func() {
		s.Stop(t)
		must(t, os.RemoveAll(s.dir))
	})
	if os.Geteuid() == 0 {
		s.owner = nobody(t)
		must(t, os.Chown(s.dir, int(s.owner.Uid), int(s.owner.Gid)))
	}
	initdb := s.command("initdb", "-D", "data", "-U", "postgres", "--auth=trust", "--no-sync", "--no-locale", "-E", "UTF8")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	rules := "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 password\n"
	must(t, os.WriteFile(filepath.Join(s.dir, "data", "pg_hba.conf"), []byte(rules), 0o600))
	s.Resume(t)
	Exec(t, s.AdminURL(), "CREATE ROLE "+role+" LOGIN PASSWORD '"+Password+"'")
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func binaries(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv(BinVariable); dir != "" {
		return dir
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 { // Debian keeps it off the PATH
		return filepath.Dir(found[len(found)-1])
	}
	path, err := exec.LookPath("initdb")
	if err != nil {
		t.Fatalf("these tests need the PostgreSQL server; install the postgresql package, or put initdb on the PATH: %v", err)
	}
	return filepath.Dir(path)
}

func nobody(t testing.TB) *syscall.Credential {
	account, err := user.Lookup("nobody")
	must(t, err)
	uid, err := strconv.ParseUint(account.Uid, 10, 32)
	must(t, err)
	gid, err := strconv.ParseUint(account.Gid, 10, 32)
	must(t, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	return s.commandAt(filepath.Join(s.bin, name), args...)
}

func (s *Server) commandAt(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	dieWithParent(cmd.SysProcAttr)
	return cmd
}

// Resume starts a stopped server on the same port, and waits until it answers.
func (s *Server) Resume(t testing.TB) {
	t.Helper()
	cmd := s.command("postgres", "-D", "data", "-p", strconv.Itoa(s.port), "-h", "127.0.0.1", "-k", "")
	s.process, s.exited = launch(t, cmd, filepath.Join(s.dir, "log"), s.AdminURL())
}

// launch starts a program, and waits until it answers at url. The channel is closed at its exit.
func launch(t testing.TB, cmd *exec.Cmd, logFile, url string) (*os.Process, chan struct{}) {
	t.Helper()
	log, err := os.Create(logFile)
	must(t, err)
	cmd.Stderr = log
	must(t, cmd.Start())
	must(t, log.Close())
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		conn, err := pgx.Connect(ctx, url)
		if err == nil {
			must(t, conn.Close(ctx))
			return cmd.Process, exited
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-exited:
		case <-ctx.Done():
		}
		_ = cmd.Process.Kill() // It may have exited.
		text, _ := os.ReadFile(logFile)
		t.Fatalf("%s did not start: %v\n%s", cmd.Path, err, text)
	}
}

// Stop ends the server as a crash would, with no checkpoint.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	if s.process == nil {
		return
	}
	if err := s.process.Signal(syscall.SIGQUIT); err != nil {
		t.Errorf("stopping PostgreSQL: %v", err)
	}
	<-s.exited
	s.process = nil
}

// AdminURL connects as the superuser.
func (s *Server) AdminURL() string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/postgres?sslmode=disable", s.port)
}

// NewDatabase returns the URL of an empty database, as its unprivileged owner.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("store%d", s.databases.Add(1))
	Exec(t, s.AdminURL(), "CREATE DATABASE "+name+" OWNER "+role)
	return fmt.Sprintf("postgres://%s:%s@127.0.0.1:%d/%s?sslmode=disable", role, Password, s.port, name)
}

// Dump returns a database as SQL that [Exec] takes, whatever the server's version.
func (s *Server) Dump(t testing.TB, url string) []byte {
	t.Helper()
	sql, err := s.command("pg_dump", "--inserts", "--no-owner", url).Output()
	must(t, err)
	return regexp.MustCompile(`(?m)^((--|\\|SET |SELECT pg_catalog).*)?\n`).ReplaceAll(sql, nil)
}

// Exec runs SQL on a connection of its own, or fails the test.
func Exec(t testing.TB, url, sql string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	_, err = conn.Exec(t.Context(), sql)
	must(t, errors.Join(err, conn.Close(t.Context())))
}
