package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
)

func (h *httpRig) fileOperations() {
	const page = `"<script>alert(1)</script>"`
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(page)))
	h.do("HEAD files/"+sum, "", 404)
	h.do("PUT files/"+sum, "{}", 422, "checksum")
	h.do("PUT files/"+sum[1:], page, 400, "64 hex digits")
	h.do("PUT files/"+sum, page, 201, sum)
	h.do("POST files", page, 201, sum)
	h.do("HEAD files/sha256:"+strings.ToUpper(sum), "", 200)
	answer, body := h.send(h.request("GET files/"+sum, ""))
	if string(body) != page || !strings.HasPrefix(answer.Header.Get("Content-Disposition"), "attachment") {
		h.t.Errorf("the download is %q, with %v", body, answer.Header)
	}

	submitOverHTTP(h.t, h.Broker, "a/page", "cat page; echo oops >&2", "meta.eb.file=page=sha256:"+sum)
	awaitJobState(h.t, h.Broker, "a/page", protocol.Succeeded)
	h.do("GET jobs/-/logs?id=a/page&stream=stderr&attempt=1&follow=true", "", 200, "oops")
	h.do("GET jobs/a%2Fpage/logs?attempt=2", "", 404)
	h.do("GET jobs/a%2Fpage/logs?stream=both", "", 400, "stdout or stderr")
	answer, body = h.send(h.request("GET jobs/a%2Fpage/logs?offset=1", ""))
	if string(body) != page[1:] || answer.Header.Get("Evalbroker-Log-Offset") != fmt.Sprint(len(page)) ||
		!strings.HasPrefix(answer.Header.Get("Content-Type"), "text/plain") || answer.Header.Get("X-Content-Type-Options") != "nosniff" {
		h.t.Errorf("the log is %q, with %v", body, answer.Header)
	}
	h.do("GET /metrics", "", 200, "evalbroker_files 1\n")
}
