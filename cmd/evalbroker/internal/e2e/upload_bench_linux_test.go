package e2e

import (
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// BenchmarkGibibyteUpload compares `evalbroker put` with a copy that is checksummed and synced. Run it with -benchtime 1x.
func BenchmarkGibibyteUpload(b *testing.B) {
	dir := b.TempDir()
	source := filepath.Join(dir, "source")
	writeSynced(b, source, io.LimitReader(rand.NewChaCha8([32]byte{}), 1<<30))
	for b.Loop() {
		broker := StartBroker(b, "")
		put := func(path string) (took time.Duration, peak float64) {
			began := time.Now()
			client := Start(b, broker.Command("put", path))
			for ; !client.Exited(); time.Sleep(2 * time.Millisecond) {
				peak = max(peak, client.peakMegabytes())
			}
			if got := client.Wait(); got.Code != 0 {
				b.Fatalf("put gave %+v", got)
			}
			return time.Since(began), peak
		}
		_, clientBefore := put(WriteFile(b, "small", "x"))
		brokerBefore := broker.peakMegabytes()

		// A virtual machine may take seconds to get new pages from its host. So the timed copy and
		// the upload each follow a copy whose pages have just been freed.
		timeCopy(b, source)
		copied := timeCopy(b, source)
		uploaded, clientAfter := put(source)

		b.ReportMetric(copied.Seconds(), "s/copy")
		b.ReportMetric(uploaded.Seconds(), "s/upload")
		b.ReportMetric(copied.Seconds()/uploaded.Seconds(), "speed/copy's")
		b.ReportMetric(clientAfter-clientBefore, "client-MB")
		b.ReportMetric(broker.peakMegabytes()-brokerBefore, "broker-MB")
	}
}

// timeCopy copies a file with a checksum and a sync, and removes the copy.
func timeCopy(t testing.TB, source string) time.Duration {
	file, err := os.Open(source)
	must(t, err)
	began := time.Now()
	writeSynced(t, source+".copy", io.TeeReader(file, sha256.New()))
	took := time.Since(began)
	must(t, errors.Join(file.Close(), os.Remove(source+".copy")))
	return took
}

func writeSynced(t testing.TB, path string, content io.Reader) {
	file, err := os.Create(path)
	must(t, err)
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, make([]byte, 256<<10)) // The wrapper makes it use the buffer.
	must(t, errors.Join(err, file.Sync(), file.Close()))
}
