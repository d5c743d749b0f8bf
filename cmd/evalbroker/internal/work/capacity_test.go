package work

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestWorkerResourcesFile(t *testing.T) {
	const clean, want = "slots=4\ncpu=0.5\nunits.gpu=0-2\n", "{4 map[cpu:0.5 memory:4GiB] map[gpu:[0 1 2]]}"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for text, want := range map[string]string{
		clean: want,
		wide:  want,
		"\ufeffSlots = 4\r\n\r\n# Half a core.\r\n CPU = \"0.5\" # for now\runits.gpu='0, 1, 2'": want,
		"":                            "{2 map[cpu:8 gpu:1 memory:4GiB] map[]}",
		"\ncpu: 4":                    `resources:2: "cpu: 4": want NAME=VALUE`,
		"cpu=-1":                      "not negative",
		"cpu=1\nunits.cpu=0":          "cpu is given twice",
		"slots=0":                     "above 0",
		"my-gpu=1":                    "lower-case letters",
		strings.Repeat("\n", 1<<20+1): "larger than 1 MiB",
	} {
		flags := capacityFlags{slots: 2, resources: []string{"cpu=8", "gpu=1", "memory=4GiB"}, file: filepath.Join(t.TempDir(), "resources")}
		if err := os.WriteFile(flags.file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		capacity, err := flags.read()
		got := fmt.Sprint(capacity)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%.60q gave %s, want %s", text, got, want)
		}
	}
}
