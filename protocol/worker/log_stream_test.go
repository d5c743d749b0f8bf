package worker

import (
	"bytes"
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAStreamGivesBackItsStartAndItsEnd(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		s := stream{half: rapid.Int64Range(1, 20).Draw(t, "half")}
		var whole []byte
		for _, p := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 50)).Draw(t, "writes") {
			s.write(p)
			whole = append(whole, p...)
		}
		limit, total := rapid.Int64Range(1, 30).Draw(t, "limit"), int64(len(whole))
		var kept, from int64
		for from < total {
			at, chunk := s.read(from, limit)
			n := int64(len(chunk))
			if n == 0 || n > limit || !bytes.Equal(chunk, whole[at:at+n]) || at != from && (from != s.half || at != total-s.half) {
				t.Fatalf("from %d came %v at %d", from, chunk, at)
			}
			kept, from = kept+n, at+n
		}
		if kept != min(total, 2*s.half) {
			t.Fatalf("%d of %d bytes are kept", kept, total)
		}
	})
}

func TestAStreamAsTextMarksItsGap(t *testing.T) {
	for _, half := range []int64{120, 999, 5000} {
		s := stream{half: half}
		s.write([]byte("0123456789" + strings.Repeat("-", 980) + "abcdefghij"))
		if got := s.text(120); got != "0123456789\n[980 bytes are left out: the broker has no store for logs]\nabcdefghij" {
			t.Errorf("got %q", got)
		}
	}
}
