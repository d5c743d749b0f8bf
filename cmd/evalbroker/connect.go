package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// connectFlags say how a command reaches one of a broker's ZeroMQ ports.
type connectFlags struct {
	addresses     []string
	serverKey     string
	secretKeyFile string
}

// A brokerPort is the port that a command talks to, and where its address comes from.
type brokerPort struct{ flag, variable, fallback, name string }

var (
	clientsPort = brokerPort{"broker", "EVALBROKER_BROKER", "tcp://127.0.0.1:9658", "clients"}
	workersPort = brokerPort{"broker", "", "tcp://127.0.0.1:9657", "workers"}
	eventsPort  = brokerPort{"events", "EVALBROKER_EVENTS", "tcp://127.0.0.1:9660", "events"}
)

func (f *connectFlags) register(cmd *cobra.Command, port brokerPort) {
	port.register(cmd, &f.addresses)
	flags := cmd.Flags()
	flags.StringVar(&f.serverKey, "server-key", os.Getenv("EVALBROKER_SERVER_KEY"),
		"the broker's public CURVE `key` ($EVALBROKER_SERVER_KEY)")
	flags.StringVar(&f.secretKeyFile, "secret-key-file", os.Getenv("EVALBROKER_SECRET_KEY_FILE"),
		"`file` that holds this peer's secret CURVE key ($EVALBROKER_SECRET_KEY_FILE)")
}

func (port brokerPort) register(cmd *cobra.Command, into *[]string) {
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

// given says whether the user has named the port's address.
func (port brokerPort) given(cmd *cobra.Command) bool {
	return cmd.Flags().Changed(port.flag) || strings.TrimSpace(os.Getenv(port.variable)) != ""
}

// resolve returns what the libraries take. They check the addresses themselves.
func (f *connectFlags) resolve() (addresses []string, curve protocol.Curve, err error) {
	for _, address := range f.addresses {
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
