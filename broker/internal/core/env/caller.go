package env

// A Caller is whoever asks the broker for something. The zero value has no name, and may do anything.
type Caller struct {
	Name   string // of its token or its key
	Tenant string // to whose jobs it is confined, if any
}

// Sees says whether the caller may know of a tenant's jobs.
func (c Caller) Sees(tenant string) bool { return c.Tenant == "" || c.Tenant == tenant }

// A Client is a peer of the clients' port, as its CURVE key shows it. A plain peer is the zero value.
type Client struct {
	Caller
	Key     string
	Revoked bool // the key is no longer listed
}
