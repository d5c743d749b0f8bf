package specs

import (
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/protocol"
)

func isMeta(header string) bool { return strings.HasPrefix(header, protocol.MetaPrefix) }

// Traits say which of the options that are each job's own a spec's jobs have. A job with none
// of them is never parsed again.
type Traits struct {
	Dependant   bool // it comes after other jobs
	BringsFiles bool
	Scheduled   bool // it has a time to start at
	Numbered    bool // it has an index or a row
}

func (t Traits) appendKey(key []byte) []byte {
	var bits byte
	for i, has := range [...]bool{t.Dependant, t.BringsFiles, t.Scheduled, t.Numbered} {
		if has {
			bits |= 1 << i
		}
	}
	return append(key, bits)
}

// shares says whether a header belongs to a spec. Labels and per-job options do not, since each
// job may have its own, and the latter only leave a trait. An unknown option belongs to the
// spec, so that parsing that refuses it.
func (t *Traits) shares(header string) bool {
	if !isMeta(header) {
		return true
	}
	option, _ := protocol.FindOption(header)
	if option == nil {
		return strings.HasPrefix(header, protocol.OptionPrefix)
	}
	switch option.Name {
	case "after", "after_any":
		t.Dependant = true
	case "file", "stdin":
		t.BringsFiles = true
	case "at":
		t.Scheduled = true
	case "index", "row":
		t.Numbered = true
	}
	return !option.PerJob
}

func parse(headers []string) (*Spec, error) {
	var traits Traits
	headers = clip.Copies(slices.DeleteFunc(headers, func(h string) bool { return !traits.shares(h) }))
	options, err := protocol.ParseOptions(headers)
	if err != nil {
		return nil, err
	}
	headers = slices.DeleteFunc(headers, isMeta)
	slices.Sort(headers)
	headers = slices.Compact(headers)
	s := &Spec{Options: options, Traits: traits, Headers: headers, ClassName: strings.Join(headers, " ")}
	s.features = s.neededFeatures()
	return s, nil
}

// hasOwn says whether a job has options that are its alone, which its spec leaves out.
func hasOwn(headers []string) bool {
	return slices.ContainsFunc(headers, func(h string) bool {
		option, _ := protocol.FindOption(h)
		return option != nil && option.PerJob
	})
}

// Named returns a job's options if some are its alone, and otherwise the zero value.
func Named(headers []string) (protocol.Options, error) {
	if !hasOwn(headers) {
		return protocol.Options{}, nil
	}
	return protocol.ParseOptions(headers)
}

// Sets says whether one of the headers sets the same option as another header does.
func Sets(headers []string, other string) bool {
	option, value := protocol.FindOption(other)
	name, _, _ := strings.Cut(value, "=")
	return slices.ContainsFunc(headers, func(h string) bool {
		own, ownValue := protocol.FindOption(h)
		return own != nil && own == option && (own.Shape != protocol.Keyed || strings.HasPrefix(ownValue, name+"="))
	})
}

// ContainsAll says whether a job has all the wanted headers. An option is the same under either prefix.
func ContainsAll(headers, wanted []string) bool {
	for _, want := range wanted {
		option, value := protocol.FindOption(want)
		same := func(h string) bool {
			if h == want || option == nil {
				return h == want
			}
			own, ownValue := protocol.FindOption(h)
			return own == option && ownValue == value
		}
		if !slices.ContainsFunc(headers, same) {
			return false
		}
	}
	return true
}
