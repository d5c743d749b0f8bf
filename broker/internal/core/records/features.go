package records

import (
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
)

// A worker's features are headers of its profile, so that they are matched and stored as any
// header is. No job can send these, since it is refused an unknown option.
const (
	featurePrefix = protocol.OptionPrefix + "feature="

	FilesFeature  = featurePrefix + protocol.FeatureFiles
	LimitsFeature = featurePrefix + protocol.FeatureLimits

	ReservationsFeature = featurePrefix + protocol.FeatureReservations
)

// WithFeatures returns a worker's headers, and after them its features that decide what it is sent.
func WithFeatures(headers, features []string) []string {
	headers, _ = SplitFeatures(headers)
	for _, header := range []string{FilesFeature, LimitsFeature, ReservationsFeature} {
		if slices.Contains(features, header[len(featurePrefix):]) {
			headers = append(headers, header)
		}
	}
	return headers
}

// SplitFeatures undoes [WithFeatures].
func SplitFeatures(all []string) (headers, features []string) {
	headers = make([]string, 0, len(all))
	for _, header := range all {
		if feature, isFeature := strings.CutPrefix(header, featurePrefix); isFeature {
			features = append(features, feature)
		} else {
			headers = append(headers, header)
		}
	}
	return headers, features
}
