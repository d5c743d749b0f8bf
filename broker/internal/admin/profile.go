package admin

import (
	"cmp"
	"net/http"
	"runtime/pprof"
	"strconv"
	"time"
)

// profile serves what go tool pprof reads. Importing net/http/pprof would also
// put it, unguarded, on the default mux of any program that embeds a broker.
func profile(w http.ResponseWriter, r *http.Request) error {
	name, query := r.PathValue("profile"), r.URL.Query()
	if name == "profile" {
		return profileCPU(w, r)
	}
	p := pprof.Lookup(name)
	if p == nil {
		return httpError(http.StatusNotFound, "there is no profile %.80q; want profile (the CPU's), heap, allocs or goroutine", name)
	}
	if err := oneOf("debug", query.Get("debug"), "0", "1", "2"); err != nil {
		return err
	}
	debug, _ := strconv.Atoi(query.Get("debug"))
	_ = p.WriteTo(w, debug)
	return nil
}

func profileCPU(w http.ResponseWriter, r *http.Request) error {
	seconds, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("seconds"), "30"))
	if err != nil || seconds < 1 || seconds > 300 {
		return invalid("seconds: want a whole number from 1 to 300")
	}
	if err := pprof.StartCPUProfile(w); err != nil {
		return httpError(http.StatusConflict, "%v", err)
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-r.Context().Done():
	}
	return nil
}
