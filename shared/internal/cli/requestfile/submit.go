package requestfile

import (
	"cmp"
	"fmt"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/service"
)

// Outgoing reads files that may hold only requests, shows each to visit, and keeps
// only what sending needs. Items, if any, make arrays: of a lone request, or of
// those among several that name ECSQ_ITEM.
func Outgoing(files, items []string, visit func(Entry)) ([]*service.Outgoing, error) {
	var outgoing []*service.Outgoing
	var first *request.Request
	var unfit error
	arrays := 0
	err := Each(files, func(e Entry) {
		unfit = cmp.Or(unfit, e.checkIsRequest())
		if unfit != nil {
			return
		}
		visit(e)
		req := e.Request()
		first = cmp.Or(first, req)
		if items != nil && req.UsesItem() && req.ItemPages == nil {
			arrays++
			req, unfit = withItems(req, items, len(outgoing))
			if unfit != nil {
				return
			}
		}
		outgoing = append(outgoing, service.Prepare(req)...)
	})
	if err := cmp.Or(err, unfit); err != nil {
		return nil, err
	}
	if items == nil || arrays > 0 {
		return outgoing, nil
	}
	if len(outgoing) > 1 {
		return nil, service.Usagef("--items goes to the requests that name %s and have no items, and none of the %d does", request.EnvItem, len(outgoing))
	}
	array, err := withItems(first, items, 0)
	if err != nil {
		return nil, err
	}
	return service.Prepare(array), nil
}

func withItems(req *request.Request, items []string, position int) (*request.Request, error) {
	array, err := req.WithItems(items)
	if err != nil {
		return nil, fmt.Errorf("request %d with --items: %w", position+1, err)
	}
	return array, nil
}
