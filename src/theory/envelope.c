/* psi of a callback: the convex envelope of psi_tilde = H_minus - H, as the lower convex hull of
 * samples (Andrew's monotone chain). */
#include "theory/calibration.h"

#include <stdlib.h>

enum { GRID_STEPS = 256, HALVINGS = 26, MAX_VERTICES = 4096 };

typedef struct curve {
    phi_calibration *calibration;
    phi_vertex *points; /* sorted by find_hull */
    int64_t count;
    int64_t *corners; /* the hull's vertices, as indices of points */
    int64_t corner_count;
} curve;

static phi_status add_point(curve *sampled, double theta)
{
    if (sampled->count == MAX_VERTICES) return PHI_OK;
    phi_vertex *point = &sampled->points[sampled->count++];
    point->theta = theta;
    return phi_search_psi_tilde(sampled->calibration, theta, &point->psi);
}

static double chord(phi_vertex left, phi_vertex right, double theta)
{
    return left.psi + (right.psi - left.psi) * (theta - left.theta) / (right.theta - left.theta);
}

static int by_theta(const void *left, const void *right)
{
    const double a = ((const phi_vertex *)left)->theta, b = ((const phi_vertex *)right)->theta;
    return (a > b) - (a < b);
}

static void find_hull(curve *sampled)
{
    const phi_vertex *points = sampled->points;
    int64_t *corners = sampled->corners, count = 0;
    qsort(sampled->points, (size_t)sampled->count, sizeof *points, by_theta);
    for (int64_t i = 0; i < sampled->count; i++) {
        for (; count >= 2; count--) {
            const phi_vertex last = points[corners[count - 1]];
            if (last.psi < chord(points[corners[count - 2]], points[i], last.theta)) break;
        }
        corners[count++] = i;
    }
    sampled->corner_count = count;
}

/* Whether the hull's edge that starts at this corner passes clearly below the curve. */
static bool is_bitangent(const curve *sampled, int64_t corner)
{
    if (corner < 0 || corner + 1 >= sampled->corner_count) return false;
    const phi_vertex *left = &sampled->points[sampled->corners[corner]];
    const phi_vertex *right = &sampled->points[sampled->corners[corner + 1]];
    const double clear = 1e-10 * sampled->calibration->samples[0].right;
    for (const phi_vertex *point = left + 1; point < right; point++)
        if (point->psi > chord(*left, *right, point->theta) + clear) return true;
    return false;
}

/* A bitangent touches the curve between samples, so bisect the intervals on both sides of its
 * ends. */
static phi_status refine_bitangents(curve *sampled)
{
    const phi_vertex *points = sampled->points;
    const int64_t count = sampled->count;
    int64_t halved = -1; /* the left index of the last interval bisected */
    for (int64_t corner = 0; corner < sampled->corner_count; corner++) {
        if (!is_bitangent(sampled, corner - 1) && !is_bitangent(sampled, corner)) continue;
        const int64_t place = sampled->corners[corner];
        for (int64_t i = phi_max(place - 1, halved + 1); i <= place && i + 1 < count; halved = i++)
            PHI_TRY(add_point(sampled, (points[i].theta + points[i + 1].theta) / 2));
    }
    return PHI_OK;
}

phi_status phi_find_envelope(phi_calibration *calibration)
{
    curve sampled = {.calibration = calibration};
    PHI_TRY(PHI_ARENA_NEW(&calibration->arena, MAX_VERTICES, &sampled.points));
    PHI_TRY(PHI_ARENA_NEW(&calibration->arena, MAX_VERTICES, &sampled.corners));
    for (int i = 0; i <= GRID_STEPS; i++) PHI_TRY(add_point(&sampled, (double)i / GRID_STEPS));
    find_hull(&sampled);
    for (int round = 0; round < HALVINGS; round++) {
        PHI_TRY(refine_bitangents(&sampled));
        find_hull(&sampled);
    }
    for (int64_t i = 0; i < sampled.corner_count; i++)
        sampled.points[i] = sampled.points[sampled.corners[i]];
    calibration->hull = sampled.points;
    calibration->hull_count = sampled.corner_count;
    return PHI_OK;
}

/* Where the curve is convex it lies below the hull of its samples, and is psi itself. */
phi_status phi_envelope_at(const phi_calibration *calibration, double theta, double *psi)
{
    const phi_vertex *right = calibration->hull + 1;
    while (right->theta < theta) right++;
    PHI_TRY(phi_search_psi_tilde(calibration, theta, psi));
    *psi = fmin(*psi, chord(right[-1], *right, theta));
    return PHI_OK;
}
