package config

import (
	"slices"
	"strings"
	"testing"
)

const signingSecret = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz"

func TestCallbackSecretsAreReadAndNeverShown(t *testing.T) {
	isolate(t)
	const url = "https://me:hunter2@app.example/graded?key=hunter2"
	cfg := load(t, write(t, "callbacks:\n- {name: a, url: '"+url+"', secret: "+signingSecret+"}\n"+
		"- {name: b, url: 'http://b.example', secret_file: "+write(t, "\ufeff"+signingSecret+"\r\n")+"}"))
	if want := []Callback{{"a", url, signingSecret}, {"b", "http://b.example", signingSecret}}; !slices.Equal(cfg.Callbacks, want) {
		t.Errorf("got %+v", cfg.Callbacks)
	}
	if shown := cfg.String(); strings.Contains(shown, "hunter2") || strings.Contains(shown, "whsec") || !strings.Contains(shown, "app.example/graded") {
		t.Errorf("it shows %s", shown)
	}
}

func TestWrongCallbacks(t *testing.T) {
	isolate(t)
	const good = "name: a, url: 'http://a.example', secret: " + signingSecret
	for entry, want := range map[string]string{
		"url: 'http://a.example', secret: " + signingSecret:        "entry 1: name: want",
		"name: a, url: 'hunter2@a.example', secret: whsec_hunter2": "url: want an http",
		"name: a, url: 'http://a.example'":                         "secret: want whsec_",
		"name: a, url: 'http://a.example', secret: whsec_hunter22": "at least 24 bytes",
		"name: a, url: 'http://a.example', secret_file: /absent":   "/absent",
		good + ", secret_file: /absent":                            "keep one of them",
		good + ", secrets: hunter2":                                "not one of the keys name, url, secret, secret_file",
		good + "}, {" + good:                                       "listed twice",
	} {
		_, _, err := Load(write(t, "callbacks: [{"+entry+"}]"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}
