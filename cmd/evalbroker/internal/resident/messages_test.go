package resident

import (
	"bufio"
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestAJobsLineIsJSON(t *testing.T) {
	for _, text := range []string{"plain", "[", "{", `a "b" \`, "é\n\x00\x7f", strings.Repeat("long", 5000)} {
		var sent bytes.Buffer
		job := Job{ID: text, Stdin: text, Env: [][2]string{{"A", text}, {text, ""}}, Payload: []string{"", text}}
		if err := job.writeTo(bufio.NewWriter(&sent)); err != nil {
			t.Fatal(err)
		}
		line, frames, _ := strings.Cut(sent.String(), "\n")
		want := map[string]any{"type": "job", "id": text, "stdin": text, "frames": []any{0.0, float64(len(text))}, "env": map[string]any{"A": text, text: ""}}
		var got map[string]any
		if err := json.Unmarshal([]byte(line), &got); err != nil || !reflect.DeepEqual(got, want) || frames != text {
			t.Errorf("%.20q gave %.200q, %v", text, sent.String(), err)
		}
	}
}

func TestTheUsualDoneIsReadLikeAnyOther(t *testing.T) {
	for _, end := range []string{"0}", "12}", "-1}", "+1}", "}", "1", `1,"retire":true}`, "9223372036854775808}"} {
		line := []byte(`{"type":"done","status":"OK","result":` + end)
		var want message
		wantErr := json.Unmarshal(line, &want)
		if got, err := parseLine(line); !reflect.DeepEqual(got, want) || (err == nil) != (wantErr == nil) {
			t.Errorf("%s gave %+v, %v", line, got, err)
		}
	}
}
