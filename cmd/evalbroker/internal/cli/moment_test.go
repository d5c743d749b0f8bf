package cli

import (
	"testing"
	"time"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2030, 6, 10, 12, 0, 0, 0, time.FixedZone("", 2*3600))
	for _, c := range []struct {
		sense      sense
		text, want string
	}{
		{since, "2h", "2030-06-10T10:00:00+02:00"},
		{since, "-2h", "2030-06-10T10:00:00+02:00"},
		{since, "7D ago", "2030-06-03T12:00:00+02:00"},
		{since, "1d12h", "2030-06-09T00:00:00+02:00"},
		{since, "1.5d", "2030-06-09T00:00:00+02:00"},
		{until, "1w", "2030-06-03T12:00:00+02:00"},
		{until, "now", "2030-06-10T12:00:00+02:00"},
		{at, "90m", "2030-06-10T13:30:00+02:00"},
		{at, "in 2d", "2030-06-12T12:00:00+02:00"},
		{since, "2030-06-01", "2030-06-01T00:00:00+02:00"},
		{until, "2030-6-1", "2030-06-02T00:00:00+02:00"},
		{until, "Yesterday", "2030-06-10T00:00:00+02:00"},
		{until, " 2030-06-01  9:30 ", "2030-06-01T09:30:00+02:00"},
		{since, "2030-06-01T09:30:15", "2030-06-01T09:30:15+02:00"},
		{since, "2030-06-01T09:30:15.25Z", "2030-06-01T09:30:15.25Z"},
		{since, "2030-06-01 09:30:15 -0500", "2030-06-01T09:30:15-05:00"},
		{at, "tomorrow 08:00", "2030-06-11T08:00:00+02:00"},
		{since, "09:00", "2030-06-10T09:00:00+02:00"},
		{since, "13:00", "2030-06-09T13:00:00+02:00"},
		{until, "13:00", "2030-06-10T13:00:00+02:00"},
		{at, "09:00", "2030-06-11T09:00:00+02:00"},
		{at, "13:00", "2030-06-10T13:00:00+02:00"},
	} {
		got, err := c.sense.parse(c.text, now)
		if err != nil || got.Format(time.RFC3339Nano) != c.want {
			t.Errorf("%q in sense %d gave %v, %v; want %s", c.text, c.sense, got, err, c.want)
		}
	}
}

func TestUnclearTimesAreRefused(t *testing.T) {
	for _, text := range []string{"", "7", "7d5", "01/06/2030", "2030-02-30", "2030-06-01 25:00", "9999w", "+2h ahead", "0001-01-01", "soon"} {
		var got time.Time
		if err := Since(&got).Set(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
	if err := At(new(time.Time)).Set("-2h"); err == nil {
		t.Error("a time to come may not lie a duration ago")
	}
}
