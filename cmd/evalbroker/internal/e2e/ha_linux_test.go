package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

// sharedServer gives each subtest that does not stop PostgreSQL a database on one server.
func sharedServer(t *testing.T) func(func(t *testing.T, database string)) func(*testing.T) {
	Binary(t)
	server := pgtest.Start(t)
	return func(test func(*testing.T, string)) func(*testing.T) {
		return func(t *testing.T) { test(t, server.NewDatabase(t)) }
	}
}

func TestTakeoverUnderLoad(t *testing.T) {
	t.Parallel()
	shared := sharedServer(t)
	together(t, map[string]func(*testing.T){
		"kill": shared(leaderKilled), "freeze": shared(leaderFrozen), "cut off": shared(leaderCutOff), "database restart": databaseRestarted,
	})
}

// through takes an exam and a long job through a fault, which returns once a broker leads again.
func (s *site) through(fault func()) {
	s.t.Helper()
	e := startExam(s.t, s.proxy, s.frontend)
	long := startLongJob(s.t, s.proxy, "long")
	e.goOn(50)
	s.b.Env = append(s.b.Env, longLease)
	launchStandby(s.t, s.b)
	awaitStandby(s.t, s.b)
	fault()
	e.goOn(50)
	long.awaitWorkers(s.proxy)
	long.expectOnce(s.frontend)
	e.finish()
}

func leaderKilled(t *testing.T, database string) {
	s := startSite(t, examSettings, database, database)
	s.through(func() {
		s.a.Kill()
		s.awaitLeader(s.b)
	})
}

func leaderFrozen(t *testing.T, database string) {
	s := startSite(t, examSettings, database, database)
	s.through(func() {
		worker, client := dialAnswered(t, s.a.Workers, "ping"), dialAnswered(t, s.a.Clients, "get-runtime-stats")
		s.a.Signal(syscall.SIGSTOP)
		s.awaitLeader(s.b)
		worker.ask("ping")
		client.ask(examJob("stale", "quick").Frames()...)
		s.a.Signal(syscall.SIGCONT)
		if leads(s.a) {
			t.Error("two brokers lead")
		}
		awaitLogged(t, s.a, "standing by")
		awaitStandby(t, s.a)
		worker.expectSilence()
		client.expectSilence()
	})
}

// A directPeer is connected to one broker, whatever HAProxy does.
type directPeer struct {
	t      *testing.T
	socket *zmq.Socket
}

func dialAnswered(t *testing.T, address, request string) directPeer {
	socket, err := zmq.NewSocket(zmq.DEALER)
	must(t, err)
	t.Cleanup(func() { must(t, socket.Close()) })
	must(t, errors.Join(socket.SetLinger(0), socket.SetRcvtimeo(Patience), socket.Connect(address)))
	p := directPeer{t, socket}
	p.ask(request)
	_, err = socket.RecvMessage(0)
	must(t, err)
	return p
}

func (p directPeer) ask(frames ...string) {
	_, err := p.socket.SendMessage(frames)
	must(p.t, err)
}

func (p directPeer) expectSilence() {
	if frames, err := p.socket.RecvMessage(zmq.DONTWAIT); err == nil {
		p.t.Errorf("a deposed leader sent %q", frames)
	}
}

func leaderCutOff(t *testing.T, database string) {
	link := pgtest.NewProxy(t, database)
	s := startSite(t, examSettings, link.URL, database)
	s.through(func() {
		link.Cut()
		s.awaitLeader(s.b)
		expectOnlyRejects(t, s.a) // while the exam goes on through HAProxy
		both := *s.a
		both.Clients += "," + s.b.Clients
		expectExit(t, both.Run("submit", "--id", "listed", "--header", "env=quick", "--wait", "--", "in", "out"), 0, "", "")
		expectExit(t, s.a.Run("submit", "--header", "env=quick", "--", "in", "out"), 4, "", protocol.NoDatabase)
	})
	link.Mend()
	awaitStandby(t, s.a)
}

func expectOnlyRejects(t *testing.T, b *Broker) {
	t.Helper()
	awaitRejection(t, b.Clients, protocol.NoDatabase)
	if status := healthOf(b, "/leader"); status != http.StatusServiceUnavailable || Listening(b.Workers) || Listening(b.Events) {
		t.Errorf("/leader gives %d, or more than the clients' port is open", status)
	}
}

func databaseRestarted(t *testing.T) {
	server := pgtest.Start(t)
	database := server.NewDatabase(t)
	s := startSite(t, examSettings, database, database)
	s.through(func() {
		// Its done reaches a leader that cannot store it before the lease lapses.
		unstored := startLongJob(t, s.proxy, "unstored")
		pgtest.Exec(t, server.AdminURL(), "ALTER SYSTEM SET synchronous_standby_names = 'late'") // from the restart on
		server.Stop(t)
		unstored.end()
		awaitRejection(t, s.proxy.Clients, protocol.NoDatabase, "connection refused")
		expectOnlyRejects(t, s.a)
		awaitStandby(t, s.b)
		server.Resume(t)
		awaitRejection(t, s.proxy.Clients, protocol.NoDatabase, "synchronous replica is missing")
		pgtest.Exec(t, server.AdminURL(), "ALTER SYSTEM RESET synchronous_standby_names")
		pgtest.Exec(t, server.AdminURL(), "SELECT pg_reload_conf()")
		s.awaitLeader(s.a)
		unstored.expectOnce(s.frontend)

		server.Stop(t) // and one that is shorter than the lease
		awaitRejection(t, s.proxy.Clients, "database store")
		server.Resume(t)
	})
	if log := s.a.Stderr() + s.b.Stderr(); strings.Contains(log, pgtest.Password) {
		t.Errorf("the password is in the log:\n%s", log)
	}
}

func startedWithNoDatabase(t *testing.T) {
	server := pgtest.Start(t)
	database := server.NewDatabase(t)
	server.Stop(t)
	right := onPostgres(NewBroker(t, ""), database)
	wrong := onPostgres(NewBroker(t, ""), strings.Replace(database, "@", "x@", 1))
	for _, b := range []*Broker{right, wrong} {
		b.Launch()
		awaitLogged(t, b, "connection refused")
		awaitStandby(t, b)
	}
	server.Resume(t)
	expectExit(t, wrong.Wait(), 1, "", "password authentication failed")
	awaitLead(t, right)
	awaitLogged(t, right, "does not replicate commits synchronously")
	wrong.Launch()
	if r := wrong.Wait(); r.Code != 1 || strings.Contains(r.Stderr, "evalbroker started") {
		t.Errorf("with a wrong password: %+v", r)
	}
}

func TestStandby(t *testing.T) {
	t.Parallel()
	shared := sharedServer(t)
	together(t, map[string]func(*testing.T){
		"handover": shared(handoverWithListsOfAddresses), "port in use": shared(portInUse), "deposed in its load": shared(deposedInItsLoad),
		"unusable store": shared(unusableStore), "copy": shared(copyBothWays), "no database": startedWithNoDatabase,
	})
}

// The lease outlasts the test, so only a release can make the standby lead.
func handoverWithListsOfAddresses(t *testing.T, database string) {
	a, b := onPostgres(NewBroker(t, ""), database, longLease), onPostgres(NewBroker(t, ""), database, longLease)
	a.Launch()
	awaitLead(t, a)
	launchStandby(t, b)
	both := *a
	both.Clients, both.Events, both.URL = b.Clients+","+a.Clients, b.Events+","+a.Events, b.URL+","+a.URL
	a.StartWorker("w", "--broker", b.Workers)
	gate, open := newGate(t)
	runs := filepath.Join(t.TempDir(), "runs")
	waiter := Start(t, both.Command("submit", "--id", "long", "--wait", "--", "echo run >>"+runs+"; "+gate+"; cat "+runs))
	watcher := Start(t, both.Command("watch"))
	Eventually(t, "the job to start", func() bool { _, err := os.Stat(runs); return err == nil })

	expectExit(t, a.Stop(), 0, "", "evalbroker stopped")
	awaitLead(t, b)
	open()
	if r := waiter.Wait(); r.Code != 0 || r.Stdout != "run\n" {
		t.Errorf("the job that ran through the handover: %+v", r)
	}
	if r := both.Run("status"); r.Code != 0 {
		t.Errorf("status: %+v", r)
	}
	Eventually(t, "watch to follow the new leader", func() bool {
		expectExit(t, both.Run("submit", "--id", "afterwards", "--wait", "--", "echo yes"), 0, "yes\n", "")
		return strings.Contains(watcher.Stdout(), "afterwards")
	})
}

func portInUse(t *testing.T, database string) {
	b := onPostgres(NewBroker(t, ""), database)
	holder, err := net.Listen("tcp", strings.TrimPrefix(b.Workers, "tcp://"))
	must(t, err)
	b.Launch()
	awaitLogged(t, b, "workers.port: cannot listen")
	must(t, holder.Close())
	awaitLead(t, b)
}

func deposedInItsLoad(t *testing.T, database string) {
	link := pgtest.NewProxy(t, database)
	load := link.StallAt("ORDER BY kind, key", 1)
	b := onPostgres(NewBroker(t, ""), link.URL)
	b.Launch()
	<-load.Began
	link.Cut()
	awaitRejection(t, b.Clients, protocol.NoDatabase)
	load.Release()
	link.Mend()
	awaitLead(t, b)
}

func unusableStore(t *testing.T, database string) {
	for _, fault := range []struct{ sql, mend, want string }{
		{"UPDATE evalbroker_records SET checksum = ~checksum", "UPDATE evalbroker_records SET checksum = ~checksum", "the store is damaged"},
		{"UPDATE evalbroker_store SET format = format + 1", "UPDATE evalbroker_store SET format = format - 1", "run a newer evalbroker"},
	} {
		leader, standby := onPostgres(NewBroker(t, ""), database, longLease), onPostgres(NewBroker(t, ""), database)
		leader.Launch()
		awaitLead(t, leader)
		_, err := leader.API().Pause(Context(t))
		must(t, err)
		launchStandby(t, standby)
		pgtest.Exec(t, database, fault.sql)
		leader.Stop()
		expectExit(t, standby.Wait(), 1, "", fault.want)
		pgtest.Exec(t, database, fault.mend)
	}
}

// One job runs all the while, and one more finishes on each of the three stores.
func copyBothWays(t *testing.T, database string) {
	frontend := StartFrontend(t)
	b := StartBroker(t, frontend.YAML())
	long := startLongJob(t, b, "long")
	b.StartWorker("w", "--header", "env=sh")
	submitOverHTTP(t, b, "waits", "echo at last", "env=sh", "meta.after=long")
	from, last := b.StorePath, filepath.Join(t.TempDir(), "store")
	for i, to := range []string{database, last} {
		expectExit(t, b.Run("submit", "--id", fmt.Sprint("job", i), "--header", "env=sh", "--wait", "--", "echo result"), 0, "result\n", "")
		expectExit(t, Run(t, "store", "copy", from, to), 1, "", "in use by")
		b.Stop()
		if r := Run(t, "store", "copy", from, to); r.Code != 0 {
			t.Fatalf("copy %d: %+v", i, r)
		}
		if from = to; to == database {
			onPostgres(b, database, longLease)
		} else {
			b.Env = append(b.Env, "EVALBROKER_STORE_ENGINE=disk", "EVALBROKER_STORE_URL=", "EVALBROKER_STORE_PATH="+to)
		}
		b.Launch()
		awaitLead(t, b)
	}
	long.awaitWorkers(b)
	long.expectOnce(frontend)
	for id, want := range map[string]string{"job0": "result\n", "job1": "result\n", "waits": "at last\n"} {
		if job := awaitJobState(t, b, id, protocol.Succeeded); job.Result != want {
			t.Errorf("got %+v, want the result %q", job, want)
		}
	}
}

// BenchmarkTakeover has default settings. It times a fault until the standby leads
// and HAProxy follows, and fails above five seconds.
func BenchmarkTakeover(b *testing.B) {
	server := pgtest.Start(b)
	for name, signal := range map[string]syscall.Signal{"kill": syscall.SIGKILL, "freeze": syscall.SIGSTOP} {
		b.Run(name, func(b *testing.B) {
			database := server.NewDatabase(b)
			s := startSite(b, "", database, database)
			launchStandby(b, s.b)
			startExam(b, s.proxy, s.frontend).goOn(50)
			var worst time.Duration
			for leader, standby := s.a, s.b; b.Loop(); leader, standby = standby, leader {
				began := time.Now()
				leader.Signal(signal)
				s.awaitLeader(standby)
				worst = max(worst, time.Since(began))
				b.StopTimer()
				leader.Kill()
				launchStandby(b, leader)
				b.StartTimer()
			}
			if b.ReportMetric(worst.Seconds(), "worst-s"); worst > 5*time.Second {
				b.Errorf("a takeover took %v", worst)
			}
		})
	}
}
