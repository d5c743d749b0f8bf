package config

import (
	"os"
	"regexp"
	"strings"
)

// Kubernetes describes each Service to every pod in variables that start with the
// Service's name, and Docker does the same for a link. A Service named evalbroker-http
// thus sets EVALBROKER_HTTP_PORT=tcp://10.0.0.1:80, which is not meant as http.port.
var (
	linkAddress = regexp.MustCompile(`^(tcp|udp|sctp)://.+:\d+$`)
	// linkProof is a variable that only they set. Its group is the name of the Service.
	linkProof = regexp.MustCompile(`^(` + envPrefix + `\w+)_(?:SERVICE_HOST=|PORT_\d+_(?:TCP|UDP|SCTP)=)`)
	// linkDetail is what may follow that name, apart from _PORT.
	linkDetail = regexp.MustCompile(`^_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT_\d+_(TCP|UDP|SCTP)(_.+)?|NAME|ENV_.+)$`)
)

// environment returns the EVALBROKER_ variables, less those that describe a Service or a link.
func environment() map[string]string {
	variables := map[string]string{}
	services := map[string]bool{}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, envPrefix) {
			variables[name] = value
		}
		if proof := linkProof.FindStringSubmatch(entry); proof != nil {
			services[proof[1]] = true
		}
	}
	for service := range services {
		for name, value := range variables {
			rest, ok := strings.CutPrefix(name, service)
			// A pod's own EVALBROKER_HTTP_PORT=9000 replaces the Service's, and is a setting.
			if ok && (linkDetail.MatchString(rest) || rest == "_PORT" && linkAddress.MatchString(value)) {
				delete(variables, name)
			}
		}
	}
	return variables
}
