package batch

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestEachJobGetsAFolderOfItsOwn(t *testing.T) {
	taken := map[string]string{}
	for _, id := range []string{"b/7", "b/07", "7", "%37", "b/x", "b%2Fx", ".", "..", "../up", "/root", ".fetching-1"} {
		folder := folderOf("b", id)
		if other, twice := taken[folder]; twice || !filepath.IsLocal(folder) || strings.Contains(folder, "/") || folder[0] == '.' {
			t.Errorf("%q gets the folder %q (as does %q)", id, folder, other)
		}
		taken[folder] = id
	}
}
