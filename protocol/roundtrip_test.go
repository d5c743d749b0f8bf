package protocol

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		_ = flag.Set("rapid.seed", "1") // The command line is read later, and wins.
	}
	m.Run()
}

// A draw makes up values. Its texts favour the bytes that mean something in a frame.
type draw struct{ *rapid.T }

var anyText = rapid.OneOf(
	rapid.StringMatching(`[a=:,|./ -]{0,5}`),
	rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }),
)

func (d draw) text() string { return anyText.Draw(d.T, "text") }
func (d draw) name() string {
	return anyText.Filter(func(s string) bool { return s != "" }).Draw(d.T, "name")
}
func (d draw) upTo(n int) int { return rapid.IntRange(0, n).Draw(d.T, "number") }
func (d draw) header() string { return d.key("k") + "=" + d.text() }
func (d draw) sum() string    { return rapid.StringMatching(`[0-9a-f]{64}`).Draw(d.T, "sum") }
func (d draw) output() Output { return Output{d.sum(), int64(d.upTo(1 << 40))} }
func (d draw) grant() Grant   { return Grant{d.text(), d.text(), d.text()} }
func (d draw) amount() Amount { return Amount(d.upTo(1<<20)) << d.upTo(39) }

func (d draw) key(prefix string) string { return fmt.Sprint(prefix, d.upTo(5)) }
func (d draw) attempt() Attempt         { return Attempt{Token(1 + d.upTo(1<<62)), d.name()} }
func (d draw) duration() time.Duration  { return time.Duration(d.upTo(1 << 54)) }
func (d draw) units() []string          { return []string{d.key("a"), d.key("b")}[d.upTo(1):] }

func (d draw) yes() bool { return d.upTo(1) == 1 }

func (d draw) limits() Limits {
	return Limits{int64(d.upTo(1 << 40)), d.duration(), d.upTo(99), int64(d.upTo(1 << 40))}
}

func (d draw) files() (files []File) {
	for i := range d.upTo(3) {
		files = append(files, File{fmt.Sprint("in=put/", i), d.sum()})
	}
	return files
}

func some[T any](d draw, one func() T) (list []T) {
	for range d.upTo(3) {
		list = append(list, one())
	}
	return list
}

func named[T any](d draw, prefix string, one func() T) map[string]T {
	values := map[string]T{}
	for _, v := range some(d, one) {
		values[d.key(prefix)] = v
	}
	if len(values) == 0 {
		return nil
	}
	return values
}

func (d draw) messages() map[string][]Message {
	located := Located{Locate{d.text(), d.text()}, d.output(), d.text(), some(d, d.grant), d.yes()}
	input := func() Input { return Input{d.name(), d.output()} }
	ending := func() Ending { return Ending{d.name(), Failed} }
	usage := Usage{true, d.upTo(255), d.upTo(64), d.duration(), int64(d.upTo(1 << 40)), d.text()}
	setting := Setting{d.upTo(9), d.files(), d.sum(), d.limits(), d.duration() - 1, d.yes(), d.text(), d.text(), some(d, ending), d.text(), d.text()}
	store := FileStore{d.grant(), int64(d.upTo(1 << 40)), int64(d.upTo(1 << 40)), d.text()}
	return map[string][]Message{
		"from client": {Eval{d.name(), some(d, d.header), some(d, d.text)}, GetState{d.name()}, Wait{d.name(), d.text()}, Locate{ID: d.name()}},
		"to client": {
			Reject{d.text(), RejectCode(d.text())}, JobState{d.name(), Queued}, Outcome{d.name(), Failed, d.text(), d.text(), d.yes(), RejectCode(d.text())}, located,
			Stats{{"evaluated-jobs", d.text()}, {d.text(), d.text()}},
		},
		"from worker": {
			Init{
				d.text(), some(d, d.header), d.text(), d.text(), d.text(), d.name(), d.upTo(99), d.yes(),
				named(d, "r", d.amount), named(d, "u", d.units), some(d, d.attempt), Transfer{d.text(), d.text(), d.text()},
				some(d, d.name), uint64(d.upTo(1 << 40)), d.text(),
			},
			Ping{rapid.Float64Range(0, 1e6).Draw(d.T, "load")},
			Progress{d.name(), append([]string{d.name()}, some(d, d.text)...)},
			Done{d.name(), StatusOK, d.text(), Token(d.upTo(9)), d.text(), d.output(), d.yes(), d.yes(), usage, Log{d.text(), d.text(), d.yes()}, time.Duration(d.upTo(1<<40)) * time.Microsecond},
			Unstarted{d.attempt()},
			Have{some(d, d.sum)}, Lack{some(d, d.sum)}, Replicate{d.output()},
		},
		"to worker": {
			Run{ID: d.name(), Payload: some(d, d.text)},
			Run{d.name(), some(d, d.text), d.attempt().Token, named(d, "u", d.units), some(d, input), d.upTo(8), setting, d.yes()},
			Recall{},
			Welcome{d.duration(), d.upTo(9), d.duration(), int64(d.upTo(1 << 40)), int64(d.upTo(1 << 40)), d.upTo(65535), store},
			Handover{some(d, d.sum)},
			Intro{uint64(d.upTo(1 << 40))}, Cancel{d.attempt()}, Recorded{d.attempt()}, located, Targets{d.sum(), some(d, d.grant)}, Drop{some(d, d.sum)},
		},
	}
}

func TestEveryMessageSurvivesTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for direction, messages := range (draw{t}).messages() {
			for _, m := range messages {
				if got, err := parsers[direction](m.Frames()); err != nil || !reflect.DeepEqual(got, m) {
					t.Fatalf("%s: %#v came back as %#v, %v", direction, m, got, err)
				}
			}
		}
	})
}

func TestOptionsSurviveTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := draw{t}
		o := Options{
			d.upTo(2000) - 1000, d.text(), d.duration(), d.duration(), named(d, "r", d.amount),
			some(d, d.header), some(d, d.header), d.text(), some(d, d.name), d.upTo(8), d.text(),
			d.files(), d.sum(), d.limits(), d.duration(), d.yes(),
			d.text(), d.text(), d.text(), d.upTo(9), d.duration(), []string{RetryOnTimeout, "75"}[:1+d.upTo(1)], some(d, d.name), d.duration(),
			Concurrency{d.name(), 1 + d.upTo(9)}, time.Unix(int64(d.upTo(1<<32)), 0).UTC(), d.yes(), d.yes(), d.text(), nil,
		}
		if got, err := ParseOptions(o.Headers()); err != nil || !reflect.DeepEqual(got, o) {
			t.Fatalf("%#v came back as %#v, %v", o, got, err)
		}
	})
}

func TestNoJobTopicStartsAnother(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id, more := draw{t}.name(), draw{t}.name()
		if strings.HasPrefix(JobTopic(id+more), JobTopic(id)) {
			t.Fatalf("%q would bring %q", id, id+more)
		}
	})
}

// FuzzParse holds each parser to this: whatever it accepts means the same when it is sent on.
func FuzzParse(f *testing.F) {
	for _, c := range slices.Concat(canonical, tolerated) {
		f.Add(c.frames)
	}
	for _, c := range malformed {
		f.Add(c.frames)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for direction, parse := range parsers {
			m, _ := parse(wire(text))
			if m == nil {
				continue
			}
			if again, err := parse(m.Frames()); err != nil || !reflect.DeepEqual(again, m) {
				t.Errorf("%s: %#v came back as %#v, %v", direction, m, again, err)
			}
		}
	})
}

func FuzzParseOptions(f *testing.F) {
	f.Add("meta.priority=-3|meta.timeout=1h30m|meta.needs.memory=1.5 GiB|meta.after=a|meta.avoid=k=v|meta.copies=2|env=c")
	f.Fuzz(func(t *testing.T, text string) {
		o, err := ParseOptions(wire(text))
		if err != nil {
			return
		}
		if again, err := ParseOptions(o.Headers()); err != nil || !reflect.DeepEqual(again, o) {
			t.Errorf("%#v came back as %#v, %v", o, again, err)
		}
	})
}
