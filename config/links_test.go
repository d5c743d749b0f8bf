package config

import (
	"slices"
	"strings"
	"testing"
)

const link = "tcp://10.0.0.1:80"

func setAll(t *testing.T, prefix string, variables map[string]string) {
	for name, value := range variables {
		t.Setenv(prefix+name, value)
	}
}

func addDockerLink(t *testing.T, prefix string) {
	setAll(t, prefix, map[string]string{
		"_PORT": link, "_PORT_80_TCP": link, "_PORT_80_TCP_PROTO": "tcp", "_PORT_80_TCP_PORT": "80", "_PORT_80_TCP_ADDR": "10.0.0.1",
		"_NAME": "/app/broker", "_ENV_STATE_DIRECTORY": "/elsewhere", "_ENV_EVALBROKER_HTTP_PORT": "1",
	})
}

func addService(t *testing.T, prefix string) {
	const link = "udp://[fd00::1]:53"
	setAll(t, prefix, map[string]string{
		"_PORT": link, "_PORT_53_UDP": link, "_PORT_53_UDP_PROTO": "udp", "_PORT_53_UDP_PORT": "53", "_PORT_53_UDP_ADDR": "fd00::1",
		"_SERVICE_HOST": "fd00::1", "_SERVICE_PORT": "53", "_SERVICE_PORT_MAIN_PORT": "53",
	})
}

func TestServicesAndLinksChangeNothing(t *testing.T) {
	for name, add := range map[string]func(*testing.T, string){"Kubernetes": addService, "Docker": addDockerLink} {
		t.Run(name, func(t *testing.T) {
			isolate(t)
			file := write(t, "http: {port: 8000}\nnotifier: {address: 'http://frontend/reports'}")
			want, wantWarnings, err := Load(file)
			if err != nil {
				t.Fatal(err)
			}
			// A Service for each section, and for each key that ends in _port.
			add(t, "EVALBROKER")
			for _, s := range want.settings() {
				section, _, _ := strings.Cut(s.key, ".")
				add(t, variable(section))
				add(t, variable(section)+"_HEADLESS")
				if service, ok := strings.CutSuffix(variable(s.key), "_PORT"); ok {
					add(t, service)
				}
			}
			got, warnings, err := Load(file)
			if err != nil || !slices.Equal(warnings, wantWarnings) {
				t.Fatalf("error %v, warnings %q", err, warnings)
			}
			same(t, got, want)
		})
	}
}

func TestSettingsAndTyposCountBesideAService(t *testing.T) {
	isolate(t)
	addService(t, "EVALBROKER_HTTP")
	setAll(t, "EVALBROKER_HTTP", map[string]string{"_PORT": "9000", "_PROT": "1"})
	cfg, warnings, err := Load("")
	if err != nil || cfg.HTTP.Port != 9000 || !slices.Equal(warnings, []string{"EVALBROKER_HTTP_PROT: unknown variable, ignored"}) {
		t.Errorf("port %d, error %v, warnings %q", cfg.HTTP.Port, err, warnings)
	}
	for name, value := range map[string]string{"EVALBROKER_HTTP_PORT": "90o0", "EVALBROKER_WORKERS_PORT": link} {
		t.Setenv(name, value) // No Service is named evalbroker-workers.
		if _, _, err := Load(""); err == nil || !strings.Contains(err.Error(), name+": ") {
			t.Errorf("%s=%s gave %v", name, value, err)
		}
	}
}
