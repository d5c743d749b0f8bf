package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// everyInterface is IPv4 only on a ZeroMQ port, as it is in ReCodEx.
const everyInterface = "*"

// A name has a letter in its last label, which tells it from a mistyped IPv4 address.
var nameForm = regexp.MustCompile(`^([\w-]+\.)*[\w-]*[A-Za-z][\w-]*\.?$`)

func host(field *string, check func(string) error) value {
	return scalar(field, parseHost, check)
}

func hostOrOff(field *string) value {
	return scalar(field, func(s string) (string, error) {
		if isOff(s) {
			return "", nil
		}
		return parseHost(s)
	}, optional(checkLocalHost))
}

func parseHost(s string) (string, error) {
	s = strings.TrimSpace(s)
	if addr, err := netip.ParseAddr(strings.Trim(s, "[]")); err == nil {
		return addr.String(), nil
	}
	return s, nil
}

func checkLocalHost(s string) error {
	if s == everyInterface {
		return nil
	}
	return checkRemoteHost(s)
}

func checkRemoteHost(s string) error {
	if _, err := netip.ParseAddr(s); err != nil && !nameForm.MatchString(s) {
		return fmt.Errorf("%.60q is not an IP address or a host name; write it with no scheme and no port", s)
	}
	return nil
}

func checkHostHeader(s string) error {
	if name, port, err := net.SplitHostPort(s); err == nil && isPort(port) {
		s = name
	}
	return checkRemoteHost(strings.Trim(s, "[]"))
}

func isPort(s string) bool {
	n, err := strconv.ParseUint(s, 10, 16)
	return err == nil && n > 0
}

// isLoopback goes by the text alone: any other name may resolve to anything.
func isLoopback(address string) bool {
	addr, err := netip.ParseAddr(address)
	return strings.EqualFold(address, "localhost") || err == nil && addr.IsLoopback()
}

// overlap reports whether two addresses cannot both listen on one port.
func overlap(a, b string) bool {
	canonical := func(address string) string {
		switch address = strings.ToLower(address); address {
		case "0.0.0.0", "::":
			return everyInterface
		case "localhost":
			return loopback
		}
		return address
	}
	a, b = canonical(a), canonical(b)
	return a == b || a == everyInterface || b == everyInterface
}

func networks(field *[]netip.Prefix) value {
	return list(field, splitWords, func(p *netip.Prefix) value {
		return scalar(p, parseNetwork, func(p netip.Prefix) error {
			if !p.IsValid() {
				return errors.New("it is not a valid network")
			}
			return nil
		})
	})
}

func parseNetwork(s string) (netip.Prefix, error) {
	s = strings.TrimSpace(s)
	if addr, err := netip.ParseAddr(s); err == nil {
		addr = addr.Unmap()
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return prefix, fmt.Errorf("%.60q is not an IP address or a network such as 10.0.0.0/8", s)
	}
	return prefix.Masked(), nil
}

// frontendURL reads notifier.address. Credentials in it move to their own
// fields, so that the address is safe to log. No error quotes it, for that reason.
func frontendURL(n *Notifier) value {
	return scalar(&n.Address, func(s string) (string, error) {
		if s = strings.TrimSpace(s); s == "" {
			return "", nil
		}
		if !strings.Contains(s, "://") {
			s = "http://" + s
		}
		u, err := parseFrontendURL(s)
		if err != nil {
			return "", err
		}
		if u.User != nil {
			n.Username = u.User.Username()
			n.Password, _ = u.User.Password()
			u.User = nil
		}
		return strings.TrimRight(u.String(), "/"), nil
	}, optional(func(s string) error {
		_, err := parseFrontendURL(s)
		return err
	}))
}

func parseFrontendURL(s string) (*url.URL, error) {
	u, err := url.Parse(s)
	switch {
	case err != nil || u.Hostname() == "" || strings.HasSuffix(u.Host, ":"):
		return nil, errors.New("it is not a URL such as https://recodex.example/api/v1/broker-reports")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("its scheme must be http or https")
	case u.Port() != "" && !isPort(u.Port()):
		return nil, errors.New("its port must be from 1 to 65535")
	case strings.ContainsAny(s, "?#"):
		return nil, errors.New("it must have no ? or #, because each report appends a path to it")
	}
	return u, nil
}

// withPort replaces the port of a URL, as notifier.port does.
func withPort(address string, port int) string {
	u, err := parseFrontendURL(address)
	if err != nil || port == 0 {
		return address
	}
	u.Host = net.JoinHostPort(u.Hostname(), strconv.Itoa(port))
	return u.String()
}
