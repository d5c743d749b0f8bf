package protocol

import (
	"slices"
	"testing"
)

func TestARowInJSONIsAnObjectOrItsText(t *testing.T) {
	row := options[slices.IndexFunc(options, func(o Option) bool { return o.Name == "row" })]
	const want = `{"step":1,"name":"a b"}`
	for _, given := range []string{"{\"step\": 1,\n \"name\": \"a b\"}", `"{\"step\":1,\"name\":\"a b\"}"`} {
		if got, err := row.ReadJSON([]byte(given)); err != nil || !slices.Equal(got, []string{want}) {
			t.Errorf("%s gave %q and %v, want %s", given, got, err, want)
		}
	}
	if _, err := row.ReadJSON([]byte("[1]")); err == nil || err.Error() != `want an object such as {"student": "007"}, not this array` {
		t.Errorf("a list gave the error %v", err)
	}
}
