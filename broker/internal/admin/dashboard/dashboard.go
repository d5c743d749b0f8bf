// Package dashboard serves the operator's web pages, which are embedded in the
// binary. The files hold no data and need no token: the pages get everything
// from the HTTP API, by URLs relative to where they are served.
package dashboard

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
)

//go:embed static
var static embed.FS

// policy lets the pages run only their own files and reach only their own origin.
// With no Trusted Types policy allowed, the browser refuses to parse text as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the dashboard at /.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := "static" + path.Clean("/"+r.URL.Path)
		if name == "static/" {
			name += "index.html"
		}
		content, err := fs.ReadFile(static, name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		// Browsers ask again on each load, so an upgrade never mixes old modules with new.
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeFileFS(w, r, static, name)
	})
}
