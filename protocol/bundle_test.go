package protocol

import (
	"slices"
	"strings"
	"testing"
)

func unbundled(frames []string) (messages [][]string, err error) {
	err = Unbundle(frames, func(m []string) { messages = append(messages, m) })
	return messages, err
}

func TestABundleHasItsDocumentedBytes(t *testing.T) {
	var b Bundle
	b.Add([]string{"ack"})
	b.Add([]string{"wait", "j1"})
	want := []string{"bundle", "\x01\x00\x00\x00\x03\x00\x00\x00ack\x02\x00\x00\x00\x04\x00\x00\x00\x02\x00\x00\x00waitj1"}
	if got := b.Frames(); !slices.Equal(got, want) || !IsBundle(got) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFullBundleGivesBackWhatItTook(t *testing.T) {
	var b Bundle
	var taken [][]string
	for i := 0; ; i++ {
		m := []string{"eval", strings.Repeat("\x00", i), "", "payload"}
		if !b.Add(m) {
			break
		}
		taken = append(taken, m)
	}
	got, err := unbundled(b.Frames())
	if err != nil || len(taken) < 50 || !slices.EqualFunc(got, taken, slices.Equal) {
		t.Errorf("got %d of %d messages, and %v", len(got), len(taken), err)
	}
}

func TestABrokenBundleGivesOnlyItsWholeMessages(t *testing.T) {
	var b Bundle
	b.Add([]string{"ack"})
	first := len(b.contents)
	b.Add([]string{"wait", "j1"})
	for end := first + 1; end < len(b.contents); end++ {
		if got, err := unbundled([]string{"bundle", string(b.contents[:end])}); err == nil || len(got) != 1 {
			t.Errorf("cut at %d: got %q and %v", end, got, err)
		}
	}
	for _, contents := range []string{"\xff\xff\xff\xff", "\x01\x00\x00\x00\xff\xff\xff\xff", strings.Repeat("\x00", BundleBytes+4)} {
		if got, err := unbundled([]string{"bundle", contents}); err == nil || got != nil {
			t.Errorf("%.12q: got %q and %v", contents, got, err)
		}
	}
}

func FuzzUnbundle(f *testing.F) {
	f.Add("\x01\x00\x00\x00\x03\x00\x00\x00ack")
	f.Fuzz(func(t *testing.T, contents string) {
		var again Bundle
		err := Unbundle([]string{"bundle", contents}, func(m []string) { again.Add(m) })
		if got := string(again.contents); !strings.HasPrefix(contents, got) || err == nil && got != contents {
			t.Errorf("%q came back as %q", contents, got)
		}
	})
}
