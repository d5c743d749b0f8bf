package submit

import (
	"fmt"
	"strings"
	"testing"
)

func TestEarlyResultsBeyondTheMemoryComeBackWhole(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	var b backlog
	defer b.close()
	b.put(0, submitLine{Result: strings.Repeat("x", resultsInMemory-10)})
	for i := 5; i > 0; i-- {
		b.put(i, submitLine{ID: fmt.Sprint(i), Result: fmt.Sprint("result ", i)})
	}
	if b.memory > resultsInMemory {
		t.Errorf("%d bytes are in memory", b.memory)
	}
	for i := 1; i <= 5; i++ {
		if got, found, err := b.take(i); !found || err != nil || got != (submitLine{ID: fmt.Sprint(i), Result: fmt.Sprint("result ", i)}) {
			t.Errorf("got %+v, %t, %v", got, found, err)
		}
	}
	if _, found, _ := b.take(1); found {
		t.Error("a line was there twice")
	}
}
