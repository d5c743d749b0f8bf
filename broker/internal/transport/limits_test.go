package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"
	"golang.org/x/sys/unix"
)

func TestLargeMessagesAreCutAndNameTheSetting(t *testing.T) {
	cfg := freePorts()
	cfg.Limits.Frames, cfg.Limits.MessageBytes = 3, 10
	r := open(t, cfg)
	p := r.connect(zmq.DEALER, r.Endpoints().Clients)
	for _, c := range []struct{ sent, kept, setting string }{
		{"a b c", "a b c", ""},
		{"a b c d e", "a b c", "limits.frames"},
		{"12345 67890", "12345 67890", ""},
		{"12345 678901 x", "12345", "limits.message_bytes"},
		{"12345678901", "", "limits.message_bytes"},
		{"next", "next", ""},
	} {
		p.send(strings.Fields(c.sent)...)
		m := r.next(Clients)
		same(t, m.frames, strings.Fields(c.kept)...)
		same(t, []string{m.tooLarge}, c.setting)
	}
}

func TestAFrameAtTheLimitPassesAndALargerOneDoesNot(t *testing.T) {
	cfg, server, client := curveConfig(t)
	cfg.Limits.FrameBytes = 2000
	r := open(t, cfg)
	largest := strings.Repeat("x", 2000)
	p := r.connect(zmq.DEALER, r.Endpoints().CurveClients, client.against(server))
	p.send("start", largest+"x", "end")
	cut := r.next(Clients)
	same(t, append(cut.frames, cut.tooLarge), "start", "limits.frame_bytes")
	p.send(largest)
	same(t, r.next(Clients).frames, largest)

	for _, size := range []uint64{largestFrameRead + 1, 5 << 30, 1<<64 - 1} {
		w := dial(t, r.Endpoints().Workers).greet("DEALER", "")
		w.frame(0, largest)
		same(t, r.next(Workers).frames, largest)
		w.write(frameHead(0, size))
		r.awaitHangUp(w)
	}
}

func TestBytesThatAreNotZeroMQHarmNoOne(t *testing.T) {
	r := open(t, freePorts())
	e := r.Endpoints()
	for _, junk := range []string{"GET / HTTP/1.1\r\nHost: x\r\n\r\n", "\x16\x03\x01\x02\x00\x01", "\x00", "\xff"} {
		for _, endpoint := range []string{e.Clients, e.Events} {
			w := dial(t, endpoint)
			w.write([]byte(strings.Repeat(junk, 200)))
			_ = w.Conn.(*net.TCPConn).CloseWrite() // the broker may have hung up already
			r.awaitHangUp(w)
		}
	}
	p := r.connect(zmq.DEALER, e.Clients)
	p.send("real")
	for m := r.next(Clients); len(m.frames) != 1 || m.frames[0] != "real"; {
		m = r.next(Clients) // some junk reads as ZMTP 1.0, and is the parser's to refuse
	}
	if r.HasSubscribers() {
		t.Fatal("junk subscribed")
	}
}

func TestAClientThatNeverReadsIsBoundedAndHoldsUpNoOne(t *testing.T) {
	cfg := freePorts()
	cfg.Limits.SendQueue = 10
	r := open(t, cfg)
	dial(t, r.Endpoints().Clients).greet("DEALER", "").frame(0, "hello")
	deaf := r.next(Clients).peer
	chunk, held := strings.Repeat("x", 256<<10), 0
	for range 800 {
		r.Send(Clients, deaf, 1, chunk)
		held += 1 - len(r.undelivered())
		r.turn(0)
	}
	if held < 10 || held > 200 || int(r.Dropped()) != 800-held {
		t.Fatalf("%d of 800 messages were taken and %d dropped; want the queue's 10 and what TCP holds", held, r.Dropped())
	}
	r.echo(Clients, r.connect(zmq.DEALER, r.Endpoints().Clients))
	check(t, r.Close())
}

func TestAFixedIdentityReconnectsWhileItsOldConnectionHangs(t *testing.T) {
	r := open(t, freePorts())
	dial(t, r.Endpoints().Workers).greet("DEALER", "w1").frame(0, "init")
	old := r.next(Workers).peer
	same(t, []string{r.echo(Workers, r.connect(zmq.DEALER, r.Endpoints().Workers, identity("w1")))}, old)
}

// A bulk submitter is killed while the loop is busy. See receiveQueue.
func TestAResetBehindUnreadMessagesAndHeartbeatsHarmsNoOne(t *testing.T) {
	r := open(t, freePorts())
	w := dial(t, r.Endpoints().Clients).greet("DEALER", "")
	const message, ping, pong = "\x00\x01x", "\x04\x07\x04PING\x00\x00", "\x04\x05\x04PONG"
	const unread = 5000
	w.write([]byte(strings.Repeat(message, unread) + ping))
	answer := make([]byte, len(pong))
	_, err := io.ReadFull(w, answer)
	check(t, errors.Join(err, w.Conn.(*net.TCPConn).SetLinger(0), w.Close()))
	same(t, []string{string(answer)}, pong)
	r.until("its messages", func() bool { return len(r.got[Clients]) == unread })
	r.echo(Workers, r.connect(zmq.DEALER, r.Endpoints().Workers))
}

func TestRecoveryFromRunningOutOfDescriptors(t *testing.T) {
	r := open(t, freePorts())
	early := r.connect(zmq.DEALER, r.Endpoints().Clients)
	r.echo(Clients, early)
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	check(t, errors.Join(err, unix.SetNonblock(fd, true)))
	file := os.NewFile(uintptr(fd), "late")
	defer func() { check(t, file.Close()) }()

	var limit unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	restore := func() { check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }
	defer restore()
	// poll refuses more descriptors than the limit, so it cannot be lower than this.
	check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(len(r.poller.fds)), Max: limit.Max}))
	if err := unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: portOf(t, r.Endpoints().Clients)}); !errors.Is(err, unix.EINPROGRESS) {
		check(t, err)
	}
	for range 10 {
		r.echo(Clients, early)
	}
	if _, err := unix.Read(fd, make([]byte, 1)); !errors.Is(err, unix.EAGAIN) {
		t.Fatalf("got %v: the connection was accepted with no descriptor left", err)
	}

	restore()
	conn, err := net.FileConn(file)
	check(t, err)
	defer func() { check(t, conn.Close()) }()
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	wire{conn, t}.greet("DEALER", "").frame(0, "at last")
	same(t, r.next(Clients).frames, "at last")
}
