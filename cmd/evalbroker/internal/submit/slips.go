package submit

import (
	"fmt"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// warnOfSlips names, once each, the labels that were probably meant as options.
func warnOfSlips(warn func(string), jobs ...client.Job) {
	seen := map[string]bool{}
	for _, job := range jobs {
		for _, header := range job.Headers {
			key, _, _ := strings.Cut(header, "=")
			if seen[key] {
				continue
			}
			seen[key] = true
			if o, found := meantOption(header); found {
				warn(fmt.Sprintf("%s is sent as a label, and has no effect on the job. The option is --%s, or the header %s",
					key, o.flagName(), o.Header(o.Value)))
			}
		}
	}
}

// meantOption returns the option that a label's name is one slip away from.
func meantOption(header string) (option, bool) {
	key, _, _ := strings.Cut(header, "=")
	name, isMeta := strings.CutPrefix(key, protocol.MetaPrefix)
	if known, _ := protocol.FindOption(header); !isMeta || known != nil || strings.HasPrefix(key, protocol.OptionPrefix) {
		return option{}, false
	}
	name, _, dotted := strings.Cut(strings.ReplaceAll(strings.ToLower(name), "-", "_"), ".")
	for _, o := range options {
		if (!dotted || o.Shape == protocol.Keyed) && (name == o.Name || oneSlipApart(name, o.Name)) {
			return o, true
		}
	}
	return option{}, false
}

// oneSlipApart says whether a letter is missing, added, wrong or swapped with the next.
// Short names are that close to ordinary words, as at is to cat and batch is to patch, so they
// need five letters, and the first one must be right.
func oneSlipApart(typed, name string) bool {
	const short = 5
	same := 0
	for same < min(len(typed), len(name)) && typed[same] == name[same] {
		same++
	}
	if len(name) < short || len(name) == short && same == 0 {
		return false
	}
	a, b := typed[same:], name[same:]
	if a == "" || b == "" {
		return len(a)+len(b) == 1
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:]
	return swapped || a[1:] == b || a == b[1:] || a[1:] == b[1:]
}
