package work

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// capacityFlags say what a worker offers. The file wins over the flags, name by name.
type capacityFlags struct {
	slots            int
	resources, units []string
	file             string
}

func (f *capacityFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.slots, "slots", 1, "`number` of jobs at once")
	flags.StringArrayVar(&f.resources, "resource", nil, "counted resource as `name=amount`, such as cpu=8 or memory=16GiB; repeatable")
	flags.StringArrayVar(&f.units, "units", nil, "units as `name=list`, such as gpu=0,1 or port=31000-31099; repeatable")
	flags.StringVar(&f.file, "resources-file", "", "`file` of lines such as slots=4, cpu=8 and units.gpu=0,1, read again on SIGHUP")
}

func (f *capacityFlags) read() (worker.Capacity, error) {
	c := capacityReader{
		Capacity: worker.Capacity{Slots: f.slots, Resources: map[string]protocol.Amount{}, Units: map[string][]string{}},
		seen:     map[string]bool{},
	}
	if f.slots < 1 {
		return c.Capacity, fmt.Errorf("--slots %d: %w", f.slots, errSlots)
	}
	for _, text := range f.resources {
		if err := c.set(text); err != nil {
			return c.Capacity, fmt.Errorf("--resource %q: %w", text, err)
		}
	}
	for _, text := range f.units {
		if err := c.set("units." + text); err != nil {
			return c.Capacity, fmt.Errorf("--units %q: %w", text, err)
		}
	}
	if f.file == "" {
		return c.Capacity, nil
	}
	clear(c.seen)
	err := c.readFile(f.file)
	return c.Capacity, err
}

var errSlots = errors.New("want a whole number above 0")

type capacityReader struct {
	worker.Capacity
	seen map[string]bool
}

func (c *capacityReader) readFile(path string) error {
	const most = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("--resources-file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), most+1))
	if err != nil {
		return fmt.Errorf("--resources-file: %w", err)
	}
	if len(text) > most {
		return fmt.Errorf("--resources-file: %s is larger than 1 MiB", path)
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		if line, _, _ = strings.Cut(line, "#"); strings.TrimSpace(line) == "" {
			continue
		}
		if err := c.set(line); err != nil {
			return fmt.Errorf("%s:%d: %.80q: %w", path, i+1, line, err)
		}
	}
	return nil
}

// set reads slots=N, NAME=AMOUNT or units.NAME=LIST.
func (c *capacityReader) set(text string) (err error) {
	key, value, found := strings.Cut(text, "=")
	key, value = strings.ToLower(strings.TrimSpace(key)), strings.Trim(value, " \t\"'")
	name, isUnits := strings.CutPrefix(key, "units.")
	switch {
	case !found:
		return errors.New("want NAME=VALUE")
	case c.seen[name]:
		return fmt.Errorf("%s is given twice", name)
	case key == "slots":
		if c.Slots, err = strconv.Atoi(value); err != nil || c.Slots < 1 {
			return errSlots
		}
	case isUnits:
		delete(c.Resources, name)
		c.Units[name], err = protocol.ParseUnits(value)
	default:
		delete(c.Units, name)
		c.Resources[name], err = protocol.ParseAmount(value)
	}
	if c.seen[name] = true; err != nil {
		return err
	}
	return c.Validate()
}
