package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ReadJSON reads the value of the option's key in a job file or an HTTP body. It returns
// values for [Option.Header], which [ParseOptions] has yet to check. Null and "" give none.
func (o *Option) ReadJSON(data []byte) (values []string, err error) {
	if string(data) == "null" {
		return nil, nil
	}
	read, form := o.jsonForm()
	values, err = read(data)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("want %s, not this %s", form, wrong.Value)
	}
	return values, err
}

// jsonForm returns the reader of the option's JSON value, and a description of that value.
func (o *Option) jsonForm() (read func([]byte) ([]string, error), form string) {
	switch {
	case o.Shape == Switch:
		return readJSONSwitch, "true or false"
	case o.Name == "needs":
		return jsonPairReader("resource"), `an object such as {"cpu": 2}`
	case o.Name == "limit":
		return jsonPairReader("limit"), `an object such as {"memory": "64MiB", "cpu": "1s"}`
	case o.Name == "retry_on":
		return readJSONCauses, `a list such as ["timeout", 75]`
	case o.Shape == Keyed:
		name, value, _ := strings.Cut(o.Value, "=")
		return jsonPairReader(o.Name), fmt.Sprintf("an object such as {%q: %q}", name, value)
	case o.Shape == List && o.Value == "KEY=VALUE":
		return readJSONList, `a list such as ["env=c"]`
	case o.Shape == List:
		return readJSONList, "a list of strings"
	case o.Value == "N":
		return readJSONNumber, "a whole number"
	case o.Value == "JSON":
		return readJSONObject, `an object such as {"student": "007"}`
	case o.Value == "DURATION":
		return readJSONText, `a duration such as "30s"`
	}
	return readJSONText, "a string"
}

func readJSONSwitch(data []byte) ([]string, error) {
	var on bool
	err := json.Unmarshal(data, &on)
	return []string{strconv.FormatBool(on)}, err
}

// readJSONNumber takes any number that is whole, since exporters write 5 as 5.0 or 5e0.
func readJSONNumber(data []byte) ([]string, error) {
	var n int
	err := json.Unmarshal([]byte(plainNumber(string(data))), &n)
	return []string{strconv.Itoa(n)}, err
}

func readJSONText(data []byte) ([]string, error) {
	var text string
	err := json.Unmarshal(data, &text)
	return valueOf(text, false), err
}

// readJSONObject keeps the order of the keys. It also takes a string that holds the object, as the header does.
func readJSONObject(data []byte) ([]string, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return readJSONText(data)
	}
	var object bytes.Buffer
	err := json.Compact(&object, data)
	return []string{object.String()}, err
}

func readJSONList(data []byte) (list []string, err error) {
	err = json.Unmarshal(data, &list)
	return list, err
}

// readJSONCauses takes an exit code as a number too.
func readJSONCauses(data []byte) (causes []string, err error) {
	var list []any
	err = json.Unmarshal(data, &list)
	for _, cause := range list {
		causes = append(causes, fmt.Sprint(cause))
	}
	return causes, err
}

// jsonPairReader reads an object of strings and numbers as NAME=VALUE pairs. The noun says
// what the names stand for.
func jsonPairReader(noun string) func([]byte) ([]string, error) {
	return func(data []byte) (pairs []string, err error) {
		if err := json.Unmarshal(data, new(struct{})); err != nil {
			return nil, err
		}
		// The object is valid, so no token fails. A map would hide a name that is there twice.
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		_, _ = decoder.Token()
		seen := map[string]bool{}
		for decoder.More() {
			key, _ := decoder.Token()
			value, _ := decoder.Token()
			if number, ok := value.(json.Number); ok {
				value = plainNumber(number.String())
			}
			name, _ := key.(string)
			text, isText := value.(string)
			switch {
			case seen[name]:
				return nil, fmt.Errorf("the key %s is there twice", quote(name))
			case strings.Contains(name, "="):
				return nil, fmt.Errorf("%s is not a %s's name", quote(name), noun)
			case !isText:
				return nil, fmt.Errorf("want a number or a string for %s", quote(name))
			}
			seen[name] = true
			pairs = append(pairs, name+"="+text)
		}
		return pairs, nil
	}
}

// plainNumber spells a number with no exponent or spare zeros, and leaves other text alone.
func plainNumber(text string) string {
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return text
}
