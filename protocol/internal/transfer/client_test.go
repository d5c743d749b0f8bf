package transfer

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestARefusalIsItsReasonAlone(t *testing.T) {
	for body, want := range map[string]string{
		"the file store is full\n": "the file store is full",
		"two\r\nlines \x1b[2J\xff": "two lines [2J",
		"":                         "refused with HTTP status 507 and no reason",
	} {
		err := checkStatus(&http.Response{
			StatusCode: http.StatusInsufficientStorage, Body: io.NopCloser(strings.NewReader(body)), Request: &http.Request{Method: http.MethodPut},
		})
		if err == nil || err.Error() != want {
			t.Errorf("%q gave %v, want %q", body, err, want)
		}
	}
}
