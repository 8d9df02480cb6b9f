/* Where kernel values are dear, the whole matrix is stored once making them has cost as much as
 * that would. From then on it serves as a precomputed kernel: for every output, and for the later
 * fits of a path or a fold. */
#include "solvers/machine/decomposition.h"

/* Nominal memory traffic: of writing a value to fresh pages, and of what is worth storing. */
static const double bytes_to_store = 64, dear_bytes = 48;

struct phi_stored_kernel {
    double values_made; /* so far, by all the fits that share the kernel */
    phi_array matrix;
};

phi_status phi_machine_open_store(phi_machine *machine)
{
    phi_watch *watch = machine->training.problem->watch;
    machine->store = watch->setup;
    if (!machine->store) PHI_TRY(PHI_ARENA_NEW(&watch->kept, 1, &machine->store));
    watch->setup = machine->store;
    return PHI_OK;
}

void phi_machine_count_values(phi_machine *machine, double values)
{
    const double size = (double)machine->training.size;
    machine->store->values_made += values;
    machine->report->passes += values / size / size;
}

static bool storing_pays(const phi_machine *machine)
{
    const phi_training *training = &machine->training;
    const phi_backend *backend = &training->problem->context->backend;
    const double cells = (double)training->size * (double)training->size;
    const double value_bytes =
        phi_kernel_seconds(&training->evaluator, 1, PHI_F64) * backend->traits.bytes_per_second;
    const double spare_columns = 128; /* for the evaluator */
    const double bytes = (cells + spare_columns * (double)training->size) * sizeof(double);
    return value_bytes > dear_bytes && bytes <= (double)phi_memory_left(backend) / 2 &&
           machine->store->values_made * value_bytes > cells * (value_bytes / 2 + bytes_to_store);
}

static phi_status store_matrix(phi_machine *machine)
{
    const phi_training *training = &machine->training;
    const phi_problem *problem = training->problem;
    phi_array *matrix = &machine->store->matrix;
    PHI_TRY(
        phi_arena_array(&problem->watch->kept, PHI_F64, training->size, training->size, matrix));
    bool abandoned = false;
    PHI_TRY(PHI_INTERRUPTIBLE(problem,
                              phi_kernel_tile(&training->evaluator, &training->points.rows,
                                              &training->points, true, *matrix),
                              &abandoned));
    if (abandoned) {
        *matrix = phi_no_array();
        return PHI_OK;
    }
    PHI_RUN(problem->context, fill_upper, *matrix, true);
    machine->report->passes++;
    return PHI_OK;
}

/* The points become the matrix's own rows. The block goes, to stay the newest in the arena. */
static phi_status use_matrix(phi_machine *machine)
{
    phi_training *training = &machine->training;
    phi_context *context = training->problem->context;
    const int64_t size = training->size;
    const phi_matrix matrix = phi_array_matrix(phi_transposed(machine->store->matrix));
    const phi_rows rows = phi_all_rows(&matrix);
    phi_data shape = {.total_rows = size, .columns = size};
    phi_problem precomputed = *training->problem;
    precomputed.data = &shape;
    precomputed.kernel = (phi_kernel_function){.kind = PHI_KERNEL_PRECOMPUTED};
    phi_machine_drop_block(machine);
    PHI_TRY(phi_evaluator_new(&precomputed, &training->evaluator));
    PHI_TRY(phi_points_new(&context->scratch, &rows, size, &training->points));
    machine->before_block = context->scratch.newest;
    machine->awake_points.rows = machine->moved_points.rows = rows;
    for (int64_t i = 0; i < size; i++) training->points.places[i] = training->points.numbers[i] = i;
    return phi_points_commit(context, &training->points, size);
}

phi_status phi_machine_consider_storing(phi_machine *machine)
{
    if (machine->training.evaluator.kernel.kind == PHI_KERNEL_PRECOMPUTED) return PHI_OK;
    if (!machine->store->matrix.values && storing_pays(machine)) PHI_TRY(store_matrix(machine));
    return machine->store->matrix.values ? use_matrix(machine) : PHI_OK;
}
