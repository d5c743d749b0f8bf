package protocol

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// An Amount is a quantity of a resource in thousandths, so that fractions add up exactly.
type Amount int64

// One is the amount 1.
const One Amount = 1000

const (
	maxAmount = One << 50 // 1 PiB, which leaves room for sums
	maxUnits  = 65_536
)

var (
	amountForm = regexp.MustCompile(`^(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20}) ?([A-Za-z]{0,3})$`)
	rangeForm  = regexp.MustCompile(`^(\d{1,9})-(\d{1,9})$`)
	nameForm   = regexp.MustCompile(`^[a-z][a-z0-9_]{0,62}$`)
	unitForm   = regexp.MustCompile(`^[[:graph:]]{1,128}$`)

	suffixes = map[string]int64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
)

// ParseAmount reads a number with up to three decimals, or a size such as 4GiB or 1.5 GB.
func ParseAmount(text string) (Amount, error) {
	parts := amountForm.FindStringSubmatch(text)
	scale := suffixes[strings.ToLower(frame(parts, 2))]
	if parts == nil || scale == 0 {
		return 0, errors.New("want an amount that is not negative, such as 2, 0.5 or 4GiB")
	}
	n, _ := new(big.Rat).SetString(parts[1])
	n.Mul(n, big.NewRat(scale*int64(One), 1))
	switch {
	case !n.IsInt():
		return 0, errors.New("want at most three decimals")
	case n.Cmp(big.NewRat(int64(maxAmount), 1)) > 0:
		return 0, errors.New("want at most 1024TiB")
	}
	return Amount(n.Num().Int64()), nil
}

// String returns the amount in a form that [ParseAmount] reads back exactly.
func (a Amount) String() string {
	for i, suffix := range []string{"TiB", "GiB", "MiB"} {
		if size := One << (40 - 10*i); a > 0 && a%size == 0 {
			return strconv.FormatInt(int64(a/size), 10) + suffix
		}
	}
	return strings.TrimSuffix(strings.TrimRight(big.NewRat(int64(a), int64(One)).FloatString(3), "0"), ".")
}

// MarshalText implements [encoding.TextMarshaler].
func (a Amount) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalJSON reads a JSON number or string with [ParseAmount].
func (a *Amount) UnmarshalJSON(data []byte) (err error) {
	if *a, err = ParseAmount(strings.Trim(string(data), `"`)); err != nil {
		return fmt.Errorf("amount %s: %w", quote(string(data)), err)
	}
	return nil
}

// ParseUnits reads a list of names and number ranges, such as 0,1 or 31000-31099.
func ParseUnits(text string) ([]string, error) {
	var units []string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if !unitForm.MatchString(item) {
			return nil, errors.New("want names or ranges between commas, such as 0,1 or 31000-31099")
		}
		if bounds := rangeForm.FindStringSubmatch(item); bounds == nil {
			units = append(units, item)
		} else {
			first, _ := strconv.Atoi(bounds[1])
			last, _ := strconv.Atoi(bounds[2])
			if first > last {
				return nil, fmt.Errorf("the range %s runs backwards", item)
			}
			for n := first; n <= last && len(units) <= maxUnits; n++ {
				units = append(units, strconv.Itoa(n))
			}
		}
		if len(units) > maxUnits {
			return nil, fmt.Errorf("want at most %d units", maxUnits)
		}
	}
	seen := make(map[string]bool, len(units))
	for _, unit := range units {
		if seen[unit] {
			return nil, fmt.Errorf("the unit %s is listed twice", unit)
		}
		seen[unit] = true
	}
	return units, nil
}

// readResource adds one resource to a map. Names are narrow because they end up
// in the names of environment variables.
func readResource[T any](into *map[string]T, name, text string, parse func(string) (T, error)) error {
	const most = 64
	switch _, twice := (*into)[name]; {
	case !nameForm.MatchString(name):
		return errors.New("want a resource name of lower-case letters, digits and _, such as cpu")
	case twice:
		return errors.New("it is given twice")
	case len(*into) == most:
		return fmt.Errorf("want at most %d resources", most)
	}
	value, err := parse(text)
	if err != nil {
		return err
	}
	if *into == nil {
		*into = map[string]T{}
	}
	(*into)[name] = value
	return nil
}
