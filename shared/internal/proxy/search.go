package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

type searchLogsInput struct {
	LogStreamNames      []string
	LogStreamNamePrefix string
}

// namedStream is a stream's name, or a prefix, that a caller gave.
type namedStream struct {
	name string
	// actual are the names that it stands for, oldest first. Some may not exist.
	actual []string
	// optional is set if it is no mistake that none exists, as while a stand-in waits.
	optional bool
	// renames are pairs of a real task's id and its stand-in's.
	renames []string
}

func (p *Proxy) nameStream(ctx context.Context, name string) (namedStream, error) {
	id, r, err := p.runOfStream(ctx, name)
	if r == nil {
		return namedStream{name: name, actual: []string{name}}, err
	}
	stream := namedStream{name: name, optional: r.mayLackLog()}
	for _, task := range r.tasks {
		stream.actual = append(stream.actual, strings.Replace(name, id, task.id, 1))
		stream.renames = append(stream.renames, task.id, id)
	}
	return stream, nil
}

// searchLogs answers FilterLogEvents and DescribeLogStreams. It asks for the real tasks'
// streams, and gives them their stand-ins' names in the reply.
func (p *Proxy) searchLogs(ctx context.Context, c call, in searchLogsInput) (any, error) {
	if in.LogStreamNamePrefix == "" && slices.ContainsFunc(in.LogStreamNames, idPattern.MatchString) {
		return p.searchByNames(ctx, c, in.LogStreamNames)
	}
	prefix, err := p.nameStream(ctx, in.LogStreamNamePrefix)
	if err != nil {
		return nil, err
	}
	if len(prefix.renames) == 0 { // a stand-in's own name matches no stream
		return p.forward(ctx, c)
	}
	latest := prefix.actual[len(prefix.actual)-1]
	return p.search(ctx, c.with(map[string]any{"logStreamNamePrefix": latest}), prefix.renames)
}

// searchByNames leaves out the streams that tasks have not made, because one that is
// missing fails the whole of FilterLogEvents.
func (p *Proxy) searchByNames(ctx context.Context, c call, names []string) (any, error) {
	var streams []namedStream
	var actual, renames []string
	for _, name := range names {
		stream, err := p.nameStream(ctx, name)
		if err != nil {
			return nil, err
		}
		streams = append(streams, stream)
		actual = append(actual, stream.actual...)
		renames = append(renames, stream.renames...)
	}
	searchIn := func(existing []string) (object, error) {
		if len(existing) == 0 {
			// A stand-in's own name matches no stream, and CloudWatch still checks the group.
			return p.search(ctx, c.with(map[string]any{"logStreamNames": nil, "logStreamNamePrefix": names[0]}), nil)
		}
		return p.search(ctx, c.with(map[string]any{"logStreamNames": existing}), renames)
	}
	out, notFound := searchIn(actual)
	if !isNotFound(notFound) {
		return out, notFound
	}
	existing, err := p.withoutMissing(ctx, c, actual)
	if err != nil {
		return nil, err
	}
	for _, stream := range streams {
		exists := slices.ContainsFunc(stream.actual, func(name string) bool { return slices.Contains(existing, name) })
		if !exists && !stream.optional {
			return nil, notFound
		}
	}
	return searchIn(existing)
}

// withoutMissing returns those streams that exist, of a list in which some do not. It
// asks with the caller's own operation, so that it takes no other permission.
func (p *Proxy) withoutMissing(ctx context.Context, c call, streams []string) ([]string, error) {
	if len(streams) <= 1 {
		return nil, nil
	}
	var existing []string
	for half := range slices.Chunk(streams, (len(streams)+1)/2) {
		probe := c.with(map[string]any{"logStreamNames": half, "limit": 1, "filterPattern": nil, "nextToken": nil})
		err := p.exchange(ctx, probe, new(struct{}))
		if isNotFound(err) {
			half, err = p.withoutMissing(ctx, c, half)
		}
		if err != nil {
			return nil, err
		}
		existing = append(existing, half...)
	}
	return existing, nil
}

func isNotFound(err error) bool {
	e, is := errors.AsType[*exception](err)
	return is && e.ErrorCode() == "ResourceNotFoundException"
}

func (p *Proxy) search(ctx context.Context, c call, renames []string) (object, error) {
	var out object
	if err := p.exchange(ctx, c, &out); err != nil {
		return nil, err
	}
	return renameStreams(out, strings.NewReplacer(renames...)), nil
}

// renameStreams changes the names of the streams in a reply, and nothing in its messages.
func renameStreams(reply object, rename *strings.Replacer) object {
	for _, list := range []string{"events", "logStreams", "searchedLogStreams"} {
		var items []object
		if err := json.Unmarshal(reply[list], &items); err != nil {
			continue // only the other operation's reply has this list
		}
		for _, item := range items {
			for _, field := range []string{"logStreamName", "arn"} {
				if name, has := item[field]; has {
					item[field] = []byte(rename.Replace(string(name)))
				}
			}
		}
		reply.with(map[string]any{list: items})
	}
	return reply
}
