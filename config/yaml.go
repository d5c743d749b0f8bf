package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

// textYAML is a decoder for viper that leaves every value as it was typed.
// Viper's own would read the password 007123 as the octal number 3667.
type textYAML struct{}

func (d textYAML) Decoder(string) (viper.Decoder, error) { return d, nil }

func (textYAML) Decode(data []byte, into map[string]any) error {
	parsed, err := parseYAML(string(data))
	if err != nil || parsed == nil {
		return err
	}
	sections, ok := parsed.(map[string]any)
	if !ok {
		return errors.New(`want YAML with sections such as "clients:" and "workers:"`)
	}
	maps.Copy(into, sections)
	return nil
}

// parseYAML returns nil, a string, or lists and maps of them.
func parseYAML(text string) (any, error) {
	var parsed any
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return parsed, nil
		case err != nil:
			return nil, syntaxError(err, text)
		case document.Content[0].Tag == "!!null":
			continue
		case parsed != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts; remove its ---", document.Line)
		}
		if err := keepText(&document); err != nil {
			return nil, err
		}
		if err := document.Decode(&parsed); err != nil {
			return nil, syntaxError(err, text)
		}
	}
}

func syntaxError(err error, text string) error {
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(typeErr.Errors[0])
	}
	reason := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.HasPrefix(reason, "unknown anchor"): // the rest may be a password
		reason = "a value starts with * and is no alias"
	case strings.Contains(reason, "UTF-8"), strings.Contains(reason, "control characters"):
		return fmt.Errorf("%s; save the file as UTF-8", reason)
	case strings.Contains(text, "\u00a0"):
		return fmt.Errorf("%s; the text has a no-break space, which YAML does not take for a space", reason)
	case strings.HasPrefix(text, "```"):
		return errors.New("line 1: remove the Markdown fence (```) around the text")
	}
	return fmt.Errorf(`%s; indent with spaces, not tabs, and quote values with special characters, such as "*"`, reason)
}

// keepText marks every value as a string, and gives keys their one spelling.
func keepText(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		empty := node.Tag == "!!null"
		if !strings.HasPrefix(node.Tag, "!!") || empty && node.Anchor != "" {
			return fmt.Errorf("line %d: quote a value that starts with ! or &", node.Line)
		}
		if !empty && node.Tag != "!!merge" {
			node.Tag = "!!str"
		}
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if err := normalizeKey(child); err != nil {
				return err
			}
		}
		if err := keepText(child); err != nil {
			return err
		}
	}
	return nil
}

// normalizeKey also refuses the slips that YAML would take for an unknown key.
func normalizeKey(key *yaml.Node) error {
	switch {
	case key.Kind != yaml.ScalarNode || key.Tag == "!!null":
		return fmt.Errorf("line %d: a key must be a name; quote a value that starts with {", key.Line)
	case strings.ContainsAny(key.Value, ":="):
		return fmt.Errorf(`line %d: write "key: value", with a space after the colon`, key.Line)
	case strings.ContainsAny(key.Value, "\u00a0\u200b\ufeff"):
		return fmt.Errorf("line %d: it has a no-break or invisible space; retype it with plain spaces", key.Line)
	}
	key.Value = canonical(key.Value)
	return nil
}

// canonical is the spelling by which a key is looked up: max-size, max_size and
// Max-Size are one key.
func canonical(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }
