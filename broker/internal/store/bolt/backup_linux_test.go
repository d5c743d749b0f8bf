package bolt

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/broker/internal/store/storetest"
)

// A mapWatcher takes a backup's bytes, and notes how much address space its file has meanwhile.
type mapWatcher struct{ written, mapped uint64 }

func (w *mapWatcher) Write(data []byte) (int, error) {
	w.written += uint64(len(data))
	maps, err := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		var from, to uint64
		if _, err := fmt.Sscanf(line, "%x-%x", &from, &to); err == nil && strings.Contains(line, "evalbroker-backup-") {
			w.mapped = max(w.mapped, to-from)
		}
	}
	return len(data), err
}

func TestBackupMapsLittleMoreThanItsSize(t *testing.T) {
	s := openSmall(t, t.TempDir())
	storetest.Commit(t, s, storetest.Requests(1, 100, 100_000)...)
	var w mapWatcher
	must(t, WriteBackup(t.Context(), s, &w))
	if w.mapped < w.written || w.mapped > 4*w.written {
		t.Errorf("a backup of %d bytes mapped %d", w.written, w.mapped)
	}
	must(t, s.Close())
}
