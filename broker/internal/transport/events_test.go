package transport

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	zmq "github.com/pebbe/zmq4"
	"pgregory.net/rapid"
)

func (r *rig) subscriber(topic string) wire {
	r.t.Helper()
	w := dial(r.t, r.Endpoints().Events).greet("SUB", "")
	w.frame(0, "\x01"+topic)
	r.until("a subscription to "+topic, func() bool { return r.Subscribed(topic) })
	return w
}

func TestSubscriptionsComeAndGo(t *testing.T) {
	r := open(t, freePorts())
	if r.HasSubscribers() {
		t.Fatal("subscribers at the start")
	}
	one := r.connect(zmq.SUB, r.Endpoints().Events, topic("job/1/"))
	r.until("the subscription", func() bool { return r.Subscribed("job/1/") })
	if r.Subscribed("job/12/") {
		t.Fatal("job 1 brings job 12")
	}
	body := []byte("one")
	r.Publish("job/12/", []byte("twelve"))
	r.Publish("job/1/", body)
	clear(body)
	r.Flush(nil)
	same(t, one.receive(), "job/1/", "one")

	all := r.subscriber("job/")
	all.frame(0, "\x00job/1/") // not its own to cancel
	all.frame(0, "\x00job/")
	r.until("the cancellation", func() bool { return !r.Subscribed("job/12/") })
	if !r.Subscribed("job/1/") {
		t.Fatal("one subscriber cancelled another's topic")
	}
	check(t, one.Close())
	r.until("no subscribers", func() bool { return !r.HasSubscribers() })
}

func TestSubscribersAreBounded(t *testing.T) {
	cfg := freePorts()
	cfg.Limits.Subscribers = 2
	r := open(t, cfg)
	first := r.subscriber("a")
	r.subscriber("b")
	r.awaitHangUp(dial(t, r.Endpoints().Events))
	if !r.logged("limits.subscribers") || !r.Subscribed("a") || !r.Subscribed("b") {
		t.Fatal("want the first two kept, and the setting in the log")
	}
	check(t, first.Close())
	r.until("room", func() bool { return !r.Subscribed("a") })
	r.subscriber("c")
}

func TestASubscriberThatMisbehavesIsDisconnected(t *testing.T) {
	frame := func(data string) []byte { return append(frameHead(0, uint64(len(data))), data...) }
	var hoard []byte
	for i := range 100 {
		hoard = append(hoard, frame("\x01job/"+strconv.Itoa(i))...)
	}
	for reason, sent := range map[string][]byte{
		"limits.message_bytes": hoard,
		"not a subscription":   frame("hello"),
		"":                     frame("\x01" + strings.Repeat("x", 10_000)),
	} {
		cfg := freePorts()
		cfg.Limits.MessageBytes = 1000
		r := open(t, cfg)
		r.subscriber("worker/")
		w := r.subscriber("mine")
		w.write(sent)
		r.awaitHangUp(w)
		r.until("its topics to go", func() bool { return len(r.events.topics.count) == 1 })
		if !r.logged(reason) || !r.Subscribed("worker/") {
			t.Errorf("want the other subscriber kept, and %q in the log", reason)
		}
	}
}

func TestASubscriberThatFloodsIsDisconnected(t *testing.T) {
	r := open(t, freePorts())
	w := r.subscriber("a")
	for _, s := range r.events.publishers[0].subscribers {
		s.changes.SetBurst(10)
		s.changes.SetLimit(1)
	}
	w.write(bytes.Repeat([]byte("\x00\x02\x01b\x00\x02\x00b"), 100))
	r.awaitHangUp(w)
	if !r.logged("too fast") || r.HasSubscribers() {
		t.Fatal("want it forgotten, and the reason in the log")
	}
}

func TestASubscriberThatNeverReadsHoldsUpNoOne(t *testing.T) {
	cfg := freePorts()
	cfg.Limits.SendQueue = 10
	r := open(t, cfg)
	r.subscriber("job/")
	reader := r.connect(zmq.SUB, r.Endpoints().Events, topic("worker/"))
	r.until("the reader", func() bool { return r.Subscribed("worker/") })
	body := make([]byte, 256<<10)
	for range 200 {
		r.Publish("job/1/", body)
		r.Flush(nil)
	}
	r.Publish("worker/left", []byte("{}"))
	r.Flush(nil)
	same(t, reader.receive(), "worker/left", "{}")
}

func TestTopicsMatchAsPrefixesDo(t *testing.T) {
	words := rapid.SliceOfN(rapid.StringMatching("[ab]{0,4}"), 1, 60)
	for seed := range 100 {
		set, model := newTopics(), []string{}
		for i, word := range words.Example(seed) {
			want := slices.ContainsFunc(model, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
			if set.match(word) != want {
				t.Fatalf("%q among %q: want %v", word, model, want)
			}
			if i%3 == 2 {
				set.remove(model[0])
				model = model[1:]
			} else {
				set.add(word)
				model = append(model, word)
			}
		}
	}
}
