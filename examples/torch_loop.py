"""A PyTorch optimiser on phirisk's risk: logistic regression by minibatch Adam, checked against
the optimum that a fit proves. On a GPU the rows, coefficients and gradients stay there."""

import torch

import phirisk

ROWS, COLUMNS, BATCH, EPOCHS, MU = 20_000, 20, 500, 10, 1e-3

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
X = torch.randn(ROWS, COLUMNS, device=device)
y = X @ torch.randn(COLUMNS, device=device) / 4 + torch.randn(ROWS, device=device) > 0

data = phirisk.Data(X, y)
theta = torch.zeros(COLUMNS + 1, device=device)  # the intercept comes last
optimiser = torch.optim.Adam([theta], lr=0.05)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.6)

for epoch in range(EPOCHS):
    for first in range(0, ROWS, BATCH):
        _, gradient = data.risk(theta, "logistic", rows=slice(first, first + BATCH))
        theta.grad = torch.as_tensor(gradient)
        theta.grad[:-1] += 2 * MU * theta[:-1]
        optimiser.step()
    schedule.step()
    objective = float(data.risk(theta, "logistic")[0]) + MU * float(theta[:-1].square().sum())
    print(f"epoch {epoch + 1}: objective {objective:.6f}")

best = phirisk.Classifier("logistic", mu=MU).fit(X, y)
print(f"the optimum is {best.objective_:.6f}, to a gap of {best.gap_:.1e}")
raise SystemExit(0 if objective <= 1.001 * best.objective_ else "Adam stopped short of it")
