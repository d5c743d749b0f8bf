package protocol

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads a Go duration that may start with whole days, such as 30s, 1h30m, 7d or
// "1d 12h". A capital M is refused, since it may mean months.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.Join(strings.Fields(text), "")
	if !strings.HasSuffix(rest, "M") {
		rest = strings.ToLower(rest)
	}
	if count, after, found := strings.Cut(rest, "d"); found {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			rest = fmt.Sprintf("%dh%s", 24*days, after)
		}
	}
	d, err := time.ParseDuration(rest)
	if err != nil {
		return 0, fmt.Errorf("%.60q is not a duration; write a unit, as in 500ms, 30s, 1h30m or 7d", text)
	}
	return d, nil
}
