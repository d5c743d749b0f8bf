package runner

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/protocol/worker"
)

const (
	prefix      = "EVALBROKER_"
	unitsPrefix = prefix + "UNITS_"
	cudaDevices = "CUDA_VISIBLE_DEVICES"
)

// variables returns what a job has in its environment that the others do not.
func (r *Runner) variables(job *worker.Job, p *place) []string {
	env := make([]string, 0, 8)
	r.eachVariable(job, p, func(name, value string) { env = append(env, name+"="+value) })
	return env
}

func (r *Runner) eachVariable(job *worker.Job, p *place, use func(name, value string)) {
	set := func(name, value string) {
		if value != "" {
			use(name, value)
		}
	}
	set(prefix+"JOB_ID", job.ID)
	set(prefix+"INPUTS", p.seen(p.inputs))
	set(prefix+"OUTPUT", p.seen(p.output))
	set(prefix+"ATTEMPT", strconv.Itoa(max(job.Number, 1)))
	set(prefix+"INDEX", job.Index)
	set(prefix+"ROW", p.seen(p.row))
	set(prefix+"ENDINGS", p.seen(p.endings))
	set("PWD", p.seen(p.work))
	for name, units := range job.Units {
		set(unitsPrefix+strings.ToUpper(name), strings.Join(units, ","))
	}
	set(cudaDevices, r.devicesOf(job.Units["gpu"]))
	if r.namesBroker {
		set(prefix+"BROKER", strings.Join(job.Brokers, ","))
	}
}

// namesBroker says whether jobs are told the broker's clients port. With a server key, a job
// would speak CURVE, which this port does not.
func (c Config) namesBroker() bool {
	reachable := c.Sandbox == nil || c.Sandbox.HasNetwork()
	return reachable && lookUp(c.Env, prefix+"BROKER") == "" && lookUp(c.Env, prefix+"SERVER_KEY") == ""
}

func (r *Runner) devicesOf(units []string) string {
	devices := slices.Clone(units)
	for i, unit := range units {
		if n, err := strconv.Atoi(unit); err == nil && n >= 0 && n < len(r.config.GPUs) {
			devices[i] = r.config.GPUs[n]
		}
	}
	return strings.Join(devices, ",")
}

// GPUs is a value for [Config.GPUs]. It is the worker's own CUDA_VISIBLE_DEVICES, unless the
// units name those devices themselves. With 4,5 there, the units 0,1 stand for 4 and 5.
func GPUs(units []string) []string {
	visible := strings.FieldsFunc(os.Getenv(cudaDevices), func(r rune) bool { return r == ',' || r == ' ' })
	if slices.ContainsFunc(units, func(unit string) bool { return !slices.Contains(visible, unit) }) {
		return visible
	}
	return nil
}

// Inherited returns the worker's environment, less the broker's secrets and what describes
// another job, as when a worker runs inside one.
func Inherited() []string {
	ofAJob := []string{"JOB_ID", "INPUTS", "OUTPUT", "ATTEMPT", "INDEX", "ROW", "ENDINGS", "RESIDENT", "SLOT"}
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		name, ours := strings.CutPrefix(name, prefix)
		return ours && (slices.Contains(ofAJob, name) || strings.HasPrefix(variable, unitsPrefix) || IsSecret(variable))
	})
}

// Clean returns the environment of a sandbox. Each of added is NAME=VALUE.
func Clean(added []string) []string {
	// Environ keeps the later of two variables with one name.
	cmd := exec.Cmd{Env: append([]string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/tmp", "LANG=C.UTF-8"}, added...)}
	return cmd.Environ()
}

// IsSecret says whether NAME=VALUE is one of the broker's secrets, or says where one is.
func IsSecret(variable string) bool {
	name, value, _ := strings.Cut(variable, "=")
	name, ours := strings.CutPrefix(name, prefix)
	switch strings.TrimSuffix(name, "_FILE") {
	case "NOTIFIER_PASSWORD", "STORE_URL", "CURVE_SECRET_KEY", "FILES_ACCESS_KEY", "FILES_SECRET_KEY", "CALLBACKS":
		return ours
	case "NOTIFIER_ADDRESS", "FILES_URL":
		return ours && strings.Contains(value, "@") // It holds a user and a password.
	}
	return false
}

// TokenIn returns the name of a variable that gives away an HTTP token, if there is one.
func TokenIn(env []string) string {
	for _, name := range []string{prefix + "HTTP_TOKEN", prefix + "HTTP_TOKEN_FILE", prefix + "HTTP_TOKENS"} {
		if lookUp(env, name) != "" {
			return name
		}
	}
	return ""
}

func lookUp(env []string, name string) string {
	for _, variable := range env {
		if rest, found := strings.CutPrefix(variable, name); found && strings.HasPrefix(rest, "=") {
			return rest[1:]
		}
	}
	return ""
}
