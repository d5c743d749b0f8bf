// Package connect holds the flags with which a command reaches a broker's ZeroMQ ports.
// It has no command of its own.
package connect

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// Flags say how a command reaches one of a broker's ZeroMQ ports.
type Flags struct {
	Addresses     []string
	serverKey     string
	secretKeyFile string
}

// A Port is the port that a command talks to, and where its address comes from.
type Port struct{ flag, variable, fallback, name string }

// The broker's ZeroMQ ports.
var (
	ClientsPort = Port{"broker", "EVALBROKER_BROKER", "tcp://127.0.0.1:9658", "clients"}
	WorkersPort = Port{"broker", "", "tcp://127.0.0.1:9657", "workers"}
	EventsPort  = Port{"events", "EVALBROKER_EVENTS", "tcp://127.0.0.1:9660", "events"}
)

// Register adds the flags for the port's address and for CURVE.
func (f *Flags) Register(cmd *cobra.Command, port Port) {
	port.Register(cmd, &f.Addresses)
	flags := cmd.Flags()
	flags.StringVar(&f.serverKey, "server-key", os.Getenv("EVALBROKER_SERVER_KEY"),
		"the broker's public CURVE `key` ($EVALBROKER_SERVER_KEY)")
	flags.StringVar(&f.secretKeyFile, "secret-key-file", os.Getenv("EVALBROKER_SECRET_KEY_FILE"),
		"`file` that holds this peer's secret CURVE key ($EVALBROKER_SECRET_KEY_FILE)")
}

// Register adds only the flag for the port's address.
func (port Port) Register(cmd *cobra.Command, into *[]string) {
	addresses := port.fallback
	usage := "`address` of the broker's " + port.name + " port; repeat it for standby brokers"
	if port.variable != "" {
		usage += " ($" + port.variable + ")"
		if set := os.Getenv(port.variable); strings.TrimSpace(set) != "" {
			addresses = set
		}
	}
	cmd.Flags().StringSliceVar(into, port.flag, strings.Split(addresses, ","), usage)
}

// Given says whether the user has named the port's address.
func (port Port) Given(cmd *cobra.Command) bool {
	return cmd.Flags().Changed(port.flag) || strings.TrimSpace(os.Getenv(port.variable)) != ""
}

// Resolve returns what the libraries take. They check the addresses themselves.
func (f *Flags) Resolve() (addresses []string, curve protocol.Curve, err error) {
	for _, address := range f.Addresses {
		if address = strings.TrimSpace(address); address != "" {
			addresses = append(addresses, address)
		}
	}
	if (f.serverKey == "") != (f.secretKeyFile == "") {
		return nil, curve, errors.New("CURVE needs both --server-key and --secret-key-file")
	}
	if f.serverKey == "" {
		return addresses, curve, nil
	}
	curve.ServerKey = strings.TrimSpace(f.serverKey)
	if curve.SecretKey, err = config.ReadKey(f.secretKeyFile); err != nil {
		return nil, curve, fmt.Errorf("--secret-key-file: %w", err)
	}
	if err := curve.Validate(); err != nil {
		return nil, curve, fmt.Errorf("--server-key: %w", err)
	}
	return addresses, curve, nil
}
