package sim

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

const (
	ms = time.Millisecond
	// mostEvents ends a seed in which messages chase each other without end.
	mostEvents = 300_000
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A world is all that one seed simulates.
type world struct {
	seed   uint64
	rand   *rand.Rand
	now    time.Duration
	agenda agenda
	serial int
	trace  io.Writer // nil for none
	seen   map[string]int

	cfg      config.Config
	weather  weather
	host     *host
	disk     *disk
	archive  *archive
	files    *fileStore
	ledger   *ledger
	machines []*machine
	clients  *clients
	operator *operator
	frontend *frontend
	ended    bool
}

func newWorld(seed uint64, trace io.Writer) *world {
	w := &world{seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), trace: trace, seen: map[string]int{}}
	w.weather = w.drawWeather()
	w.cfg = w.drawConfig()
	w.host, w.disk, w.archive, w.ledger = &host{world: w}, newDisk(w), newArchive(w), newLedger(w)
	w.files = &fileStore{world: w, stored: map[string]bool{}}
	w.clients, w.operator, w.frontend = &clients{world: w}, &operator{world: w, tokens: map[string]string{}, stranded: map[string]stranding{}}, &frontend{world: w}
	return w
}

// A violation is a broken promise. It ends its world as a panic.
type violation string

func (w *world) require(holds bool, format string, args ...any) {
	if !holds {
		panic(violation(fmt.Sprintf(format, args...)))
	}
}

// run has faults and work arrive for a while, and then waits for all to come right.
func (w *world) run() (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("at %v: %s", w.now, cause)
		default:
			err = fmt.Errorf("at %v: panic: %v\n%s", w.now, cause, debug.Stack())
		}
	}()
	w.logf("%+v\n%+v %+v %+v %+v", w.weather, w.cfg.Workers, w.cfg.History, w.cfg.Scheduling, w.cfg.Limits)
	w.host.start()
	w.buildFleet()
	w.scheduleFaults()
	w.during(w.between(300*ms, 2*time.Second), w.clients.act)
	w.during(w.between(500*ms, 4*time.Second), w.operator.act)
	if w.weather.focus == onShortJobs {
		w.during(3*time.Second, w.clients.flood)
	}
	w.during(2*time.Second, w.operator.look)
	w.during(5*time.Second, w.files.sweep)
	w.after(w.weather.lasts, w.calmDown)
	for events := 0; !w.ended; events++ {
		if events > mostEvents {
			w.require(false, "the world does not come to rest")
		}
		next := heap.Pop(&w.agenda).(event)
		w.now = next.at
		next.happen()
	}
	return nil
}

func (w *world) stormy() bool { return w.now < w.weather.lasts }

// wall is as exact as a stored time, so that the two can be compared.
func (w *world) wall() time.Time { return epoch.Add(w.now).Truncate(time.Microsecond) }

// window is how long a worker may be silent.
func (w *world) window() time.Duration {
	return time.Duration(w.cfg.Workers.MaxLiveness) * w.cfg.Workers.PingInterval
}

func (w *world) next() int {
	w.serial++
	return w.serial
}

func (w *world) after(wait time.Duration, happen func()) {
	heap.Push(&w.agenda, event{w.now + wait, w.next(), happen})
}

// during repeats something at random times until the faults stop.
func (w *world) during(meanGap time.Duration, happen func()) {
	w.after(time.Duration(w.rand.ExpFloat64()*float64(meanGap)), func() {
		if w.stormy() {
			happen()
			w.during(meanGap, happen)
		}
	})
}

func (w *world) chance(p float64) bool { return w.rand.Float64() < p }

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.rand.Int64N(int64(most-least)))
}

func pick[T any](w *world, among ...T) T { return among[w.rand.IntN(len(among))] }

// saw counts something that the seeds must exercise.
func (w *world) saw(what string) {
	w.seen[what]++
	w.logf("* %s", what)
}

func (w *world) sawIf(happened bool, what string) {
	if happened {
		w.saw(what)
	}
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%11.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

type event struct {
	at     time.Duration
	order  int
	happen func()
}

// An agenda is a [heap.Interface] with the next event on top.
type agenda []event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(event)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	e := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return e
}
