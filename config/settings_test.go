package config

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// TestEveryFieldHasItsKey sets each field in turn, and expects that to show
// under the key of the same name and no other.
func TestEveryFieldHasItsKey(t *testing.T) {
	var cfg Config
	before := strings.Split(cfg.String(), "\n")
	plain := strings.NewReplacer("_", "", "-", "")
	for section, fields := range reflect.ValueOf(&cfg).Elem().Fields() {
		if section.Type.Kind() == reflect.Slice { // Each list has a test of its own.
			continue
		}
		for _, field := range reflect.VisibleFields(section.Type) {
			if field.Anonymous {
				continue
			}
			value := fields.FieldByIndex(field.Index)
			switch value.Kind() {
			case reflect.String:
				value.SetString("x")
			case reflect.Slice:
				value.Set(reflect.MakeSlice(field.Type, 2, 2))
			default:
				value.SetInt(1)
			}
			var changed []string
			for i, line := range strings.Split(cfg.String(), "\n") {
				if key, _, _ := strings.Cut(line, ":"); line != before[i] {
					changed = append(changed, plain.Replace(key))
				}
			}
			if name := section.Name + "." + field.Name; !strings.EqualFold(strings.Join(changed, " "), name) {
				t.Errorf("%s shows under %q", name, changed)
			}
			value.SetZero()
		}
	}
}

// TestManual holds the tables in docs/configuration.md to the code. A default in
// backquotes must read as the real one; any other stands for an empty setting.
func TestManual(t *testing.T) {
	isolate(t)
	t.Setenv("STATE_DIRECTORY", "$STATE_DIRECTORY")
	manual := read(t, "../docs/configuration.md")
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z<>]+\\.[a-z_-]+|callbacks|queue_manager)` \\| (?:`([^`]+)`)?").FindAllStringSubmatch(manual, -1) {
		for _, section := range []string{"clients", "workers", "events"} {
			documented[strings.Replace(row[1], "<listener>", section, 1)] = row[2]
		}
	}
	cfg, recodex := load(t, write(t, "")), recodexKeys{queueManager: "single"}
	for _, s := range append(cfg.settings(), recodex.settings()...) {
		written, ok := documented[s.key]
		delete(documented, s.key)
		switch actual := s.show(); {
		case !ok:
			t.Errorf("%s is not in the manual", s.key)
		case written == "" && actual != "" && actual != "0" && actual != "[]",
			written != "" && (s.read(written) != nil || s.show() != actual):
			t.Errorf("%s: the manual's default is %q, and the real one %q", s.key, written, actual)
		}
		if s.fromFile && !strings.Contains(manual, s.key[strings.Index(s.key, "."):]+fileSuffix+"`") {
			t.Errorf("%s%s is not in the manual", s.key, fileSuffix)
		}
	}
	for key := range documented {
		t.Errorf("the manual has %s, which is no key", key)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Error("the manual has no example")
	}
	for _, example := range examples {
		loadsWithNoUnknownKey(t, example[1])
	}
}

func TestPackagedExample(t *testing.T) {
	isolate(t)
	cfg, warnings, err := Load("../deploy/config.yml")
	if err != nil || len(warnings) > 0 {
		t.Errorf("got %q, %v", warnings, err)
	}
	unit := regexp.MustCompile(`(?m)^StateDirectory=(.*)`).FindStringSubmatch(read(t, "../deploy/evalbroker.service"))
	if want := "/var/lib/" + unit[1]; cfg.Store.Path != want {
		t.Errorf("outside systemd the store is %s, and the service's is %s", cfg.Store.Path, want)
	}
	text := regexp.MustCompile(`(?m)^  # `).ReplaceAllString(read(t, "../deploy/config.yml"), "  ")
	text = regexp.MustCompile(`_file: .*`).ReplaceAllString(text, "_file: "+write(t, "secret"))
	loadsWithNoUnknownKey(t, text)
}

func loadsWithNoUnknownKey(t *testing.T, text string) {
	t.Helper()
	if _, warnings, err := Load(write(t, text)); err != nil || strings.Contains(strings.Join(warnings, ""), "unknown key") {
		t.Errorf("%s\ngot %q, %v", text, warnings, err)
	}
}
