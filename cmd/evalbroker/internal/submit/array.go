package submit

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// mostNumbers bounds an array.
const mostNumbers = 10_000_000

var arrayPart = regexp.MustCompile(`^(\d{1,18})(?: *- *(\d{1,18})(?: *: *(\d{1,18}))?)?$`)

// parseArray reads a list such as 1,5,10-20:2. It returns the numbers in rising order, each once.
func parseArray(text string) (numbers []int64, err error) {
	if strings.Contains(text, "%") {
		return nil, errors.New("to bound how many jobs run at once, use --concurrency KEY=N in place of %N")
	}
	for part := range strings.SplitSeq(text, ",") {
		found := arrayPart.FindStringSubmatch(strings.TrimSpace(part))
		if found == nil {
			return nil, fmt.Errorf("%q is not a number or a range; write it as in 0-163 or 1,5,10-20:2", part)
		}
		number := func(digits string) int64 {
			n, _ := strconv.ParseInt(digits, 10, 64) // The pattern allows only numbers that fit.
			return n
		}
		first, last, step := number(found[1]), number(cmp.Or(found[2], found[1])), number(cmp.Or(found[3], "1"))
		switch {
		case last < first:
			return nil, fmt.Errorf("the range %s ends before it starts", part)
		case step == 0:
			return nil, fmt.Errorf("the range %s has a step of 0", part)
		case (last-first)/step >= int64(mostNumbers-len(numbers)):
			return nil, fmt.Errorf("an array has at most %d numbers", mostNumbers)
		}
		numbers = slices.Grow(numbers, int((last-first)/step+1))
		for n := first; n <= last; n += step {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), nil
}
