package submit

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/table"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// An item is what sets one job of a sweep apart: its number, and its row if there is a table.
type item struct {
	index string
	row   table.Row
}

var (
	// looksLikeAColumn tells a misspelt {column} from an argument such as {} or {"a": 1}.
	looksLikeAColumn = regexp.MustCompile(`^[\pL\pN_]([\pL\pN_ .\-]*[\pL\pN_])?$`)
	// innerPlaceholder leaves out the shell's ${name}.
	innerPlaceholder = regexp.MustCompile(`(?:^|[^$])(\{([^{}]+)\})`)
)

// inBraces returns NAME for a text that is exactly {NAME}.
func inBraces(text string) (name string, ok bool) {
	if len(text) < 3 || text[0] != '{' || text[len(text)-1] != '}' {
		return "", false
	}
	return text[1 : len(text)-1], true
}

// fill replaces a text that is exactly {i} or {COLUMN}, and returns any other as it is.
func (it item) fill(text string) (string, error) {
	name, ok := inBraces(text)
	if !ok {
		return text, nil
	}
	switch i := it.row.Find(name); {
	case i >= 0 && it.row.IsNull(i):
		return "", fmt.Errorf("%s is null", text)
	case i >= 0:
		return it.row.Values[i], nil
	case name == "i":
		return it.index, nil
	case !looksLikeAColumn.MatchString(name):
		return text, nil
	case it.row.Line == 0:
		return "", fmt.Errorf("%s needs a table from --each; an array has only {i}", text)
	case len(it.row.Columns) == 1:
		return "", fmt.Errorf("%s names no column; the only one is {%s}. A CSV file must start with its header, with no title above it",
			text, it.row.Columns[0])
	}
	return "", fmt.Errorf("%s names no column; the columns are {%s}", text, strings.Join(it.row.Columns, "}, {"))
}

// placeholderIn returns the first {i} or {COLUMN} anywhere in a text, if there is one.
func (it item) placeholderIn(text string) string {
	for _, found := range innerPlaceholder.FindAllStringSubmatch(text, -1) {
		if found[2] == "i" || it.row.Find(found[2]) >= 0 {
			return found[1]
		}
	}
	return ""
}

// A template is the job that the flags describe, before an item fills its placeholders.
type template struct {
	spec jobSpec    // without the values that items give
	base client.Job // the same, checked
	own  []ownValue
}

// An ownValue is a flag's value that each item gives, written {COLUMN} or NAME={COLUMN}.
type ownValue struct {
	option      *option // nil for --header
	prefix      string  // NAME=, or empty
	placeholder string
}

// splitOwn returns the parts of a value that ends in a placeholder.
func splitOwn(value string) (own ownValue, ok bool) {
	own.placeholder = value
	if name, rest, named := strings.Cut(value, "="); named {
		own.prefix, own.placeholder = name+"=", rest
	}
	_, ok = inBraces(own.placeholder)
	return own, ok
}

// takeOwnValues moves the values that each item gives out of the options and the headers. A
// header's name is never a row's to choose, since some headers are options.
func (t *template) takeOwnValues(typed map[string][]string, headers []string) (otherHeaders []string) {
	take := func(o *option, values []string) []string {
		return slices.DeleteFunc(slices.Clone(values), func(value string) bool {
			own, ok := splitOwn(value)
			if ok = ok && (o != nil || own.prefix != ""); ok {
				own.option = o
				t.own = append(t.own, own)
			}
			return ok
		})
	}
	for _, o := range options {
		if o.Name != "batch" {
			typed[o.Name] = take(&o, typed[o.Name])
		}
	}
	return take(nil, headers)
}

// job returns an item's job in a batch.
func (t *template) job(batch string, it item) (job client.Job, err error) {
	job = t.base
	if len(t.own) > 0 {
		if job, err = t.withOwnValues(it); err != nil {
			return job, err
		}
	}
	job.ID, job.Payload = batch+"/"+it.index, make([]string, len(t.base.Payload))
	job.Options.Batch, job.Options.Index, job.Options.Row = batch, it.index, it.row.JSON
	for i, argument := range t.base.Payload {
		if job.Payload[i], err = it.fill(argument); err != nil {
			return job, err
		}
	}
	return job, nil
}

func (t *template) withOwnValues(it item) (client.Job, error) {
	spec := t.spec
	spec.values = maps.Clone(spec.values)
	for _, own := range t.own {
		value, err := own.valueFor(it, spec.from)
		switch {
		case err != nil:
			return client.Job{}, fmt.Errorf("%s: %w", own, err)
		case own.option == nil:
			spec.headers = slices.Concat(spec.headers, value)
		default:
			spec.values[own.option.Name] = slices.Concat(spec.values[own.option.Name], value)
		}
	}
	return spec.job()
}

// valueFor returns what is sent for an item, which is one value or, as for --copies 0, none.
func (own ownValue) valueFor(it item, from origin) ([]string, error) {
	text, err := it.fill(own.placeholder)
	switch {
	case err != nil:
		return nil, err
	case text == "" || text == "-": // As a path, - would be standard input.
		return nil, errors.New("the row gives no value")
	case own.option == nil:
		return []string{own.prefix + text}, nil
	case own.option.Name == "file": // A row's path may have = in it.
		file, err := from.file(strings.TrimSuffix(own.prefix, "="), text)
		return []string{file}, err
	}
	return own.option.converted(from, []string{own.prefix + text})
}

// String returns the flag as it was typed.
func (own ownValue) String() string {
	flag := "header"
	if own.option != nil {
		flag = own.option.flagName()
	}
	return "--" + flag + " " + own.prefix + own.placeholder
}

// warnOfPlaceholders names each placeholder that is sent as it stands.
func (t *template) warnOfPlaceholders(it item, warn func(string)) {
	for _, argument := range t.base.Payload {
		if placeholder := it.placeholderIn(argument); placeholder != "" && placeholder != argument {
			warn(fmt.Sprintf("%s is not replaced inside the longer argument %.60q. Give it as an argument of its own, "+
				"or have the job read $EVALBROKER_INDEX or the file $EVALBROKER_ROW", placeholder, argument))
		}
	}
	for _, header := range slices.Concat(t.base.Headers, t.base.Options.Headers()) {
		if placeholder := it.placeholderIn(header); placeholder != "" {
			warn(fmt.Sprintf("%s is not replaced in %.60q. A placeholder must be a flag's whole value, or all that follows NAME=", placeholder, header))
		}
	}
}
