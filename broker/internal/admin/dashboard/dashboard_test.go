package dashboard

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func get(path, etag string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(context.Background(), http.MethodGet, path, nil)
	request.Header.Set("If-None-Match", etag)
	response := httptest.NewRecorder()
	Handler().ServeHTTP(response, request)
	return response
}

func TestServesFilesUnderThePolicy(t *testing.T) {
	for path, kind := range map[string]string{"/": "text/html", "/app.js": "javascript", "/css/theme.css": "text/css", "/logo.svg": "image/svg+xml"} {
		response := get(path, "")
		header := response.Header()
		if response.Code != http.StatusOK || !strings.Contains(header.Get("Content-Type"), kind) {
			t.Errorf("%s: got %d of %s, want 200 of %s", path, response.Code, header.Get("Content-Type"), kind)
		}
		if got := header.Get("Content-Security-Policy"); !strings.Contains(got, "default-src 'none'") || strings.Contains(got, "unsafe") {
			t.Errorf("%s has the policy %q", path, got)
		}
		if code := get(path, header.Get("ETag")).Code; code != http.StatusNotModified {
			t.Errorf("%s with its ETag: got %d, want 304", path, code)
		}
	}
}

func TestServesNothingElse(t *testing.T) {
	for _, path := range []string{"/css", "/css/", "/package.json", "/../dashboard.go", "/static/app.js"} {
		if code := get(path, "").Code; code != http.StatusNotFound {
			t.Errorf("%s: got %d, want 404", path, code)
		}
	}
}
