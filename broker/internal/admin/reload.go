package admin

import (
	"net/http"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// OnReload says what a request to read the settings again does.
func (s *Server) OnReload(reload func() (api.Reload, error)) { s.reloader.Store(&reload) }

// Reconfigure takes the settings that can change while the broker runs.
func (s *Server) Reconfigure(cfg config.Config) {
	s.guard.tokens.Store(len(cfg.HTTP.AllTokens()) > 0)
	s.SetTokens(cfg.HTTP)
	s.planning.cfg.Store(&cfg)
}

func (s *Server) reload(r *http.Request) (api.Reload, error) {
	if err := noBody(r); err != nil {
		return api.Reload{}, err
	}
	reload := s.reloader.Load()
	if reload == nil {
		return api.Reload{}, httpError(http.StatusConflict, "this broker is still starting, or was not started from a config file")
	}
	result, err := (*reload)()
	if err != nil {
		return result, httpError(http.StatusConflict, "nothing was changed: %v", err)
	}
	return result, nil
}
