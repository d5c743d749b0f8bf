package cli

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Since is the value of a flag that starts a period. It takes a duration ago (2h, 7d), a
// date, a time of day, or both. A time with no zone is local.
func Since(t *time.Time) pflag.Value { return &moment{t, since} }

// Until is like [Since] for a flag that ends a period. A date alone includes that day.
func Until(t *time.Time) pflag.Value { return &moment{t, until} }

// At is like [Since] for a time to come: a duration counts from now, and a time of day is the next one.
func At(t *time.Time) pflag.Value { return &moment{t, at} }

// A sense says what a flag does with its time.
type sense uint8

const (
	since sense = iota
	until
	at
)

type moment struct {
	time  *time.Time
	sense sense
}

func (*moment) Type() string { return "TIME" }

func (m *moment) String() string {
	if m.time.IsZero() {
		return ""
	}
	return m.time.Format(time.RFC3339Nano)
}

func (m *moment) Set(text string) error {
	t, err := m.sense.parse(text, time.Now())
	if err != nil {
		return err
	}
	if t.Year() < 1970 || t.Year() > 2200 {
		return errors.New("want a time between the years 1970 and 2200")
	}
	*m.time = t
	return nil
}

// parse reads a time in the zone of now.
func (s sense) parse(text string, now time.Time) (time.Time, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), " "))
	if text == "now" {
		return now, nil
	}
	if d, ok := s.distance(text); ok {
		return now.Add(d), nil
	}
	if day, ok := parseDay(text, now); ok {
		if s == until {
			day = day.AddDate(0, 0, 1)
		}
		return day, nil
	}
	if t, ok := parseDayAndClock(text, now); ok {
		return t, nil
	}
	if t, ok := parseDayAndClock("today "+text, now); ok {
		switch {
		case s == at && t.Before(now):
			t = t.AddDate(0, 0, 1)
		case s == since && t.After(now):
			t = t.AddDate(0, 0, -1)
		}
		return t, nil
	}
	return time.Time{}, errors.New(`want a duration such as 2h or 7d, a date such as 2030-06-01, or a time such as "2030-06-01 09:00"`)
}

var longDuration = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)([dw])(.*)$`)

// distance reads a duration, which may start with days or weeks, and gives it its direction.
func (s sense) distance(text string) (time.Duration, bool) {
	if s == at {
		text = strings.TrimPrefix(strings.TrimPrefix(text, "in "), "+")
	} else {
		text = strings.TrimPrefix(strings.TrimSuffix(text, " ago"), "-")
	}
	var days float64
	if parts := longDuration.FindStringSubmatch(text); parts != nil {
		days, _ = strconv.ParseFloat(parts[1], 64) // the pattern allows only numbers
		if parts[2] == "w" {
			days *= 7
		}
		text = "0s" + parts[3]
	}
	const century = 36500 * 24 * time.Hour
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || rest > century || days > century.Hours()/24 {
		return 0, false
	}
	whole := time.Duration(days*24*float64(time.Hour)) + rest
	if s != at {
		whole = -whole
	}
	return whole, true
}

var daysFromToday = map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}

// parseDay returns the start of a day.
func parseDay(text string, now time.Time) (time.Time, bool) {
	if days, named := daysFromToday[text]; named {
		return time.Date(now.Year(), now.Month(), now.Day()+days, 0, 0, 0, 0, now.Location()), true
	}
	day, err := time.ParseInLocation("2006-1-2", text, now.Location())
	return day, err == nil
}

func parseDayAndClock(text string, now time.Time) (time.Time, bool) {
	date, clock, found := strings.Cut(text, " ")
	if !found {
		date, clock, _ = strings.Cut(text, "t")
	}
	day, ok := parseDay(date, now)
	if !ok {
		return time.Time{}, false
	}
	text = day.Format(time.DateOnly) + " " + strings.ToUpper(strings.ReplaceAll(clock, " ", ""))
	for _, layout := range []string{"15:04", "15:04:05", "15:04Z07:00", "15:04:05Z07:00", "15:04:05Z0700"} {
		if t, err := time.ParseInLocation(time.DateOnly+" "+layout, text, now.Location()); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
