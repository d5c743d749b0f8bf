package specs

import (
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/protocol"
)

func isMeta(header string) bool { return strings.HasPrefix(header, protocol.MetaPrefix) }

// shared says whether a header belongs to a spec. Labels and per-job options do not, since
// each job may have its own. An unknown option does, so that parsing the spec refuses it.
func shared(header string) bool {
	if !isMeta(header) {
		return true
	}
	if option, _ := protocol.FindOption(header); option != nil {
		return !option.PerJob
	}
	return strings.HasPrefix(header, protocol.OptionPrefix)
}

func parse(headers []string) (*Spec, error) {
	headers = clip.Copies(slices.DeleteFunc(headers, func(h string) bool { return !shared(h) }))
	options, err := protocol.ParseOptions(headers)
	if err != nil {
		return nil, err
	}
	headers = slices.DeleteFunc(headers, isMeta)
	slices.Sort(headers)
	headers = slices.Compact(headers)
	return &Spec{Options: options, Headers: headers, ClassName: strings.Join(headers, " ")}, nil
}

// NamesJobs says whether a job has options that are its alone, which its spec leaves out.
func NamesJobs(headers []string) bool {
	return slices.ContainsFunc(headers, func(h string) bool {
		option, _ := protocol.FindOption(h)
		return option != nil && option.PerJob
	})
}

// Named returns a job's options if some are its alone, and otherwise the zero value.
func Named(headers []string) (protocol.Options, error) {
	if !NamesJobs(headers) {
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
