// Package scenario has only tests: stories told to the real handlers on the
// embedded AWS, judged by what its ECS really ran.
package scenario
